"""Static builds from each program's own makers, which run on any distribution, on x86-64 and on Arm."""

import hashlib
import os
import platform
import shutil
import tarfile
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import httpx2

from moorage.binaries.catalog import CNI_PLUGINS
from moorage.model.errors import MoorageError
from moorage.util.files import locked

ETCD_VERSION, CNI_VERSION = "v3.5.24", "v1.7.1"
_CONTAINERD, _RUNC, _COREDNS, _CATATONIT, _DOCKER = "2.1.5", "v1.3.3", "1.12.1", "v0.2.1", "28.5.2"
_HELM, _TRAEFIK = "v4.2.0", "v3.7.1"
_MACHINES = {"amd64": "x86_64", "arm64": "aarch64"}


class Download(NamedTuple):
    """Each address lacks its scheme, since a mirror has the makers' host names as its first folders."""

    address: str
    checksums: str | None
    """None where its makers publish none."""


class UnreachableError(MoorageError):
    """Another source may be tried after this. A wrong checksum is not one, so that no fallback hides it."""


def publishes(program: str) -> bool:
    return program.startswith(("kube", "etcd", "containerd")) or program in (
        *CNI_PLUGINS,
        "ctr",
        "runc",
        "coredns",
        "helm",
        "traefik",
    )


def own_architecture() -> str:
    return {machine: name for name, machine in _MACHINES.items()}.get(platform.machine(), platform.machine())


def download_of(program: str, kubernetes: str, architecture: str, *, for_docker: bool = False) -> Download:
    """`kubernetes` is like v1.34.3, and `architecture` is amd64 or arm64."""
    github, machine = "github.com/{}/releases/download/{}".format, _MACHINES.get(architecture)
    if for_docker:
        return Download(f"download.docker.com/linux/static/stable/{machine}/docker-{_DOCKER}.tgz", None)
    if program.startswith("kube"):
        address = f"dl.k8s.io/release/{kubernetes}/bin/linux/{architecture}/{program}"
        return Download(address, f"{address}.sha256")
    if program.startswith("etcd"):
        release = github("etcd-io/etcd", ETCD_VERSION)
        return Download(f"{release}/etcd-{ETCD_VERSION}-linux-{architecture}.tar.gz", f"{release}/SHA256SUMS")
    if program.startswith(("containerd", "ctr")):
        release = github("containerd/containerd", f"v{_CONTAINERD}")
        address = f"{release}/containerd-static-{_CONTAINERD}-linux-{architecture}.tar.gz"
        return Download(address, f"{address}.sha256sum")
    if program == "runc":
        release = github("opencontainers/runc", _RUNC)
        return Download(f"{release}/runc.{architecture}", f"{release}/runc.sha256sum")
    if program == "catatonit":
        return Download(f"{github('openSUSE/catatonit', _CATATONIT)}/catatonit.{machine}", None)
    if program == "helm":
        address = f"get.helm.sh/helm-{_HELM}-linux-{architecture}.tar.gz"
        return Download(address, f"{address}.sha256sum")
    if program == "traefik":
        release = f"{github('traefik/traefik', _TRAEFIK)}/traefik_{_TRAEFIK}"
        return Download(f"{release}_linux_{architecture}.tar.gz", f"{release}_checksums.txt")
    if program == "coredns":
        address = f"{github('coredns/coredns', f'v{_COREDNS}')}/coredns_{_COREDNS}_linux_{architecture}.tgz"
    else:
        release = github("containernetworking/plugins", CNI_VERSION)
        address = f"{release}/cni-plugins-linux-{architecture}-{CNI_VERSION}.tgz"
    return Download(address, f"{address}.sha256")


def base_url(mirror: str | None) -> str:
    return f"{mirror.rstrip('/')}/" if mirror else "https://"


def folder_of(download: Download, cache: Path) -> Path:
    return cache / "makers" / download.address


def fetch(
    program: str, download: Download, cache: Path, mirror: str | None, report: Callable[[int, int], None]
) -> Path:
    """The program, from the cache if it is there. The cache never holds half of a download."""
    folder, url = folder_of(download, cache), base_url(mirror) + download.address
    if not folder.exists():
        folder.parent.mkdir(parents=True, exist_ok=True)
        with locked(folder.parent / ".lock"), tempfile.TemporaryDirectory(dir=folder.parent) as scratch:
            if not folder.exists():
                sums = download.checksums and base_url(mirror) + download.checksums
                _download(url, sums, archive := Path(scratch, "download"), report)
                _unpack(archive, url, Path(scratch, "programs"), program)
                Path(scratch, "programs").rename(folder)
    if not (folder / program).is_file():
        raise MoorageError(f"{url} does not hold the program {program}")
    return folder / program


def _download(url: str, checksums: str | None, path: Path, report: Callable[[int, int], None]) -> None:
    digest = hashlib.sha256()
    try:
        with (
            httpx2.Client(follow_redirects=True, timeout=httpx2.Timeout(60, connect=10)) as http,
            path.open("wb") as file,
        ):
            published = checksums and http.get(checksums).raise_for_status().text
            with http.stream("GET", url) as reply:
                for chunk in reply.raise_for_status().iter_bytes(1 << 20):
                    file.write(chunk)
                    digest.update(chunk)
                    report(file.tell(), int(reply.headers.get("Content-Length", 0)))
    except httpx2.HTTPError as error:
        cause = str(error).partition("\n")[0] or type(error).__name__
        raise UnreachableError(f"Could not fetch {url} ({cause}); try again, or name a mirror") from None
    if checksums and digest.hexdigest() not in str(published).split():
        raise MoorageError(f"{url} does not have the checksum that {checksums} gives")


def _unpack(archive: Path, url: str, folder: Path, program: str) -> None:
    folder.mkdir()
    if not url.endswith((".tgz", ".tar.gz")):
        archive.rename(folder / program).chmod(0o755)
        return
    try:
        with tarfile.open(archive, "r|gz") as tar:
            for member in tar:
                if member.isfile() and member.mode & 0o100 and (source := tar.extractfile(member)):
                    with (folder / Path(member.name).name).open("wb") as file:
                        shutil.copyfileobj(source, file)
                        os.fchmod(file.fileno(), 0o755)
    except tarfile.TarError as error:
        raise MoorageError(f"{url} is no archive of programs: {error}") from None
