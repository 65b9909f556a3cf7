"""What a shell needs to work with a cluster: a fresh kubeconfig, and a folder with kubectl and helm."""

import os
import shlex
import shutil
import sys
from datetime import timedelta
from pathlib import Path

from moorage.cli.output import say
from moorage.cli.progress import Progress
from moorage.client import Client, Cluster
from moorage.model.errors import MoorageError
from moorage.model.lookup import as_uuid
from moorage.pki import kubeconfig
from moorage.server.home import Home
from moorage.server.settings import Settings
from moorage.tools.catalog import DEFAULT_KUBERNETES, KUBERNETES_VERSIONS
from moorage.tools.files import write_private

_RENEW_WITHIN = timedelta(hours=1)


def kubeconfig_path(home: Home, cluster: Cluster, reference: str) -> Path:
    """By name, so that it holds across `down` and `up`; by UUID where the user had to give that."""
    return home.kubeconfigs / f"{cluster.uuid if as_uuid(reference) else cluster.name}.yaml"


def ensure_kubeconfig(client: Client, home: Home, cluster: Cluster, reference: str) -> Path:
    path = kubeconfig_path(home, cluster, reference)
    old = path.read_bytes() if path.exists() else b""
    authority = client.clusters.ca(cluster.uuid)
    if not kubeconfig.works(old, cluster.name, cluster.api_address or "", authority, for_another=_RENEW_WITHIN):
        write_private(path, kubeconfig.renew(old, client.clusters.kubeconfig(cluster.uuid)))
    return path


def forget_kubeconfig(home: Home, cluster: Cluster) -> None:
    for path in (kubeconfig_path(home, cluster, reference) for reference in (cluster.name, cluster.uuid)):
        # A file by this name may belong to a namesake.
        if path.exists() and (cluster.api_address or "").encode() in path.read_bytes():
            path.unlink()


def ensure_programs(settings: Settings, coe_version: str | None) -> Path:
    """A folder of links to kubectl, helm and moorage. One that cannot be had is reported, and left out."""
    minor = ".".join((coe_version or "").removeprefix("v").split(".")[:2])
    minor = minor if minor in KUBERNETES_VERSIONS else DEFAULT_KUBERNETES
    folder = settings.home / "bin" / f"k8s-{minor}"
    settings.home.mkdir(mode=0o700, parents=True, exist_ok=True)
    folder.mkdir(parents=True, exist_ok=True)
    if script := _script():
        _link(folder / "moorage", script)
    toolbox = settings.toolbox()
    for name in ("kubectl", "helm"):
        program = toolbox.find(name, minor)
        try:
            if program is None:
                with Progress() as progress:
                    program = toolbox.fetch([name], minor, progress.show)[name]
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


def _script() -> Path | None:
    script = Path(sys.argv[0])
    return script.resolve() if script.name == "moorage" else None


def _link(link: Path, target: Path) -> None:
    if link.resolve() != target.resolve():
        draft = link.with_name(f".{link.name}.{os.getpid()}")
        draft.symlink_to(target)
        draft.replace(link)
