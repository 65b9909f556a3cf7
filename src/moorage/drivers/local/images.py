"""The container images of local nodes: those that they start with, and those that users load."""

import hashlib
import shutil
import time
from contextlib import suppress
from pathlib import Path

from moorage.drivers.local import processes
from moorage.drivers.local.cluster import LocalCluster
from moorage.drivers.local.layout import NodeRecord
from moorage.drivers.local.runtime import daemon
from moorage.images.docker import for_docker
from moorage.model.errors import MoorageError
from moorage.nodes import Description, NotReadyError, Process
from moorage.nodes.kubernetes import containerd

_STOCK = "/var/lib/moorage/images"
_IMPORT_ALL = f'for archive in {_STOCK}/*.tar; do "$@" "$archive" && rm "$archive" || exit; done'
# overlayfs cannot keep its layers on these.
_NO_OVERLAY = {"overlay", "ecryptfs", "nfs", "nfs4", "9p", "virtiofs", "zfs"}


def import_at_boot(node: Description, snapshotter: str) -> None:
    shell = (f"{node.programs_folder}/busybox", "sh", "-c", _IMPORT_ALL, "import")
    argv = (*shell, f"{node.programs_folder}/ctr", *_import_arguments(snapshotter))
    node.run_before(Process(name="base-images", argv=argv, after=("containerd",), once=True), "kubelet")


def stock(disk: Path, base: bytes, loaded: Path) -> None:
    """Leave a node the images to import as it boots: the base ones and, the first time, all that were loaded."""
    folder = disk / _STOCK[1:]
    is_new = not (disk / "var/lib/containerd").exists()
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "base.tar").unlink(missing_ok=True)
    (folder / "base.tar").write_bytes(base)
    for archive in loaded.glob("*.tar") if is_new else ():
        with suppress(FileExistsError):
            (folder / archive.name).hardlink_to(archive)


def keep(archive: Path, loaded: Path) -> None:
    """For later nodes, which import them in this order. An equal one is kept only once."""
    loaded.mkdir(mode=0o700, exist_ok=True)
    with archive.open("rb") as file:
        digest = hashlib.file_digest(file, "sha256").hexdigest()[:16]
    earlier, draft = list(loaded.glob(f"*-{digest}.tar")), loaded / "draft"
    shutil.copyfile(archive, draft)
    draft.rename(loaded / f"{time.time_ns()}-{digest}.tar")
    for path in earlier:
        path.unlink()


def snapshotter_for(folder: Path) -> str:
    mounts = [line.split() for line in Path("/proc/self/mounts").read_text().splitlines()]
    holding = [fields for fields in mounts if folder.resolve().is_relative_to(fields[1])]
    kind = max(reversed(holding), key=lambda fields: len(fields[1]))[2] if holding else ""
    return "native" if kind in _NO_OVERLAY else "overlayfs"


def load(cluster: LocalCluster, node: NodeRecord, archive: Path) -> None:
    if (init := daemon.holder(cluster.folder.node_lock(node.name))) is None:
        raise MoorageError(f"{node.name} is not running; load the archive again once it is")
    try:
        if cluster.record.is_swarm:
            with archive.open("rb") as file:
                cluster.docker(cluster.node(node)).load(for_docker(file))
        else:
            ctr, socket = cluster.programs_for(node.image)["ctr"], f"/proc/{init}/root{containerd.SOCKET}"
            arguments = _import_arguments(snapshotter_for(cluster.folder.path))
            processes.run_program(ctr, f"--address={socket}", *arguments, archive, seconds=900)
    except NotReadyError as error:
        raise MoorageError(f"{node.name} refused the archive: {error}") from error


def _import_arguments(snapshotter: str) -> tuple[str, ...]:
    return ("--namespace=k8s.io", "images", "import", f"--snapshotter={snapshotter}")
