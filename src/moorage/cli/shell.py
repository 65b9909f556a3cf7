"""What a shell needs to work with a cluster: fresh credentials, and a folder with its client programs."""

import os
import shlex
import shutil
import sys
from datetime import timedelta
from pathlib import Path

from moorage.binaries.catalog import DEFAULT_KUBERNETES, KUBERNETES_VERSIONS
from moorage.binaries.resolver import Binaries
from moorage.cli.connect import connect
from moorage.cli.output import say
from moorage.cli.progress import Progress
from moorage.client import Client, Cluster
from moorage.client.clusters import KUBECONFIG_LIFETIME
from moorage.config.settings import Settings
from moorage.model import versions
from moorage.model.errors import MoorageError
from moorage.model.lookup import as_uuid
from moorage.pki import certificates, kubeconfig
from moorage.server.home import Home
from moorage.util.files import write_private

_RENEW_WITHIN = timedelta(hours=1)
_DOCKER_FILES = ("cert.pem", "key.pem", "ca.pem")
_DOCKER_HOST_FILE = "host"


def is_swarm(cluster: Cluster) -> bool:
    return (cluster.api_address or "").startswith("tcp://")


def ensure_credentials(client: Client, home: Home, cluster: Cluster, reference: str) -> dict[str, object]:
    """The variables that lead the cluster's own client to it."""
    if is_swarm(cluster):
        return _ensure_docker_certificates(client, cluster, _docker_folder(home, _file_name(cluster, reference)))
    if (cluster.api_address or "").startswith("http://"):
        return {}
    return {"KUBECONFIG": ensure_kubeconfig(client, home, cluster, reference)}


def kept_credentials(home: Home, name: str) -> dict[str, object]:
    """The variables from an earlier `ensure_credentials`, unchecked; empty if there was none."""
    if (_docker_folder(home, name) / _DOCKER_HOST_FILE).exists():
        return _docker_variables(_docker_folder(home, name))
    path = home.kubeconfigs / f"{name}.yaml"
    return {"KUBECONFIG": path} if path.exists() else {}


def points_at_a_swarm(home: Home) -> bool:
    """Whether this shell's Docker settings are from an earlier `moorage env`, rather than the user's own."""
    return Path(os.environ.get("DOCKER_CERT_PATH", "")).parent == _docker_folder(home, "any").parent


def ensure_kubeconfig(client: Client, home: Home, cluster: Cluster, reference: str) -> Path:
    path = home.kubeconfigs / f"{_file_name(cluster, reference)}.yaml"
    old = path.read_bytes() if path.exists() else b""
    ca = client.clusters.ca(cluster.uuid)
    if not kubeconfig.works(old, cluster.name, cluster.api_address or "", ca, for_another=_RENEW_WITHIN):
        write_private(path, kubeconfig.renew(old, client.clusters.kubeconfig(cluster.uuid)))
    return path


def kubeconfig_of(reference: str, settings: Settings) -> Path:
    client = connect(settings)
    return ensure_kubeconfig(client, Home(settings.home), client.clusters.get(reference), reference)


def loaded_images(home: Home, cluster: Cluster) -> Path:
    """The file that records which images `up -f` has loaded on the cluster."""
    return home.kubeconfigs / f"{cluster.uuid}.images"


def forget_kubeconfig(home: Home, cluster: Cluster) -> None:
    """It also removes a swarm's certificates, and the record of loaded images."""
    loaded_images(home, cluster).unlink(missing_ok=True)
    for name in (cluster.name, cluster.uuid):
        folder, path = _docker_folder(home, name), home.kubeconfigs / f"{name}.yaml"
        # These may belong to another cluster of the same name, so the address decides.
        if (folder / _DOCKER_HOST_FILE).exists() and _docker_variables(folder)["DOCKER_HOST"] == cluster.api_address:
            shutil.rmtree(folder)
        if path.exists() and cluster.api_address and cluster.api_address.encode() in path.read_bytes():
            path.unlink()


def ensure_programs(settings: Settings, coe_version: str | None, *, swarm: bool = False) -> Path:
    """A folder of links to moorage, and to kubectl and helm or to docker. One that cannot be had is reported."""
    version = str(versions.parse(coe_version) or "").removeprefix("v")
    minor = version.rpartition(".")[0]
    if minor not in KUBERNETES_VERSIONS:
        minor = version if version.startswith("1.") and not swarm else DEFAULT_KUBERNETES
    folder = settings.home / "bin" / ("swarm" if swarm else f"k8s-{minor}")
    settings.home.mkdir(mode=0o700, parents=True, exist_ok=True)
    folder.mkdir(parents=True, exist_ok=True)
    if script := _script():
        _link(folder / "moorage", script)
    binaries = Binaries.from_settings(settings)
    for name in ("docker",) if swarm else ("kubectl", "helm"):
        program = binaries.find(name, minor)
        try:
            if program is None:
                with Progress() as progress:
                    program = binaries.fetch([name], minor, progress.show)[name]
            _link(folder / name, program.path)
        except MoorageError as error:
            say(f"Warning: {error}")
    return folder


def own_command() -> str:
    """How the user can run us: after `make up` we are not on their PATH."""
    script, on_path = _script(), shutil.which("moorage")
    if script is None:
        return shlex.join([sys.executable, "-m", "moorage"])
    if on_path and Path(on_path).resolve() == script:
        return "moorage"
    return shlex.quote(sys.argv[0])


def _file_name(cluster: Cluster, reference: str) -> str:
    """By name, so that it holds across `down` and `up`; by UUID where the user had to give that."""
    return cluster.uuid if as_uuid(reference) else cluster.name


def _docker_folder(home: Home, name: str) -> Path:
    return home.path / "docker" / name


def _docker_variables(folder: Path) -> dict[str, object]:
    return {"DOCKER_HOST": (folder / _DOCKER_HOST_FILE).read_text(), "DOCKER_TLS_VERIFY": 1, "DOCKER_CERT_PATH": folder}


def _ensure_docker_certificates(client: Client, cluster: Cluster, folder: Path) -> dict[str, object]:
    ca = client.clusters.ca(cluster.uuid)
    certificate, key, _ = ((folder / name).read_text() if (folder / name).exists() else "" for name in _DOCKER_FILES)
    if not certificates.is_trusted(certificate, key, ca, _RENEW_WITHIN):
        request, key = certificates.new_admin_request()
        certificate = client.clusters.sign(cluster.uuid, request, lifetime=KUBECONFIG_LIFETIME)
    texts = (certificate, key, ca, cluster.api_address or "")
    for name, text in zip((*_DOCKER_FILES, _DOCKER_HOST_FILE), texts, strict=True):
        write_private(folder / name, text)
    return _docker_variables(folder)


def _script() -> Path | None:
    script = Path(sys.argv[0])
    return script.resolve() if script.name == "moorage" else None


def _link(link: Path, target: Path) -> None:
    if link.resolve() != target.resolve():
        draft = link.with_name(f".{link.name}.{os.getpid()}")
        draft.symlink_to(target)
        draft.replace(link)
