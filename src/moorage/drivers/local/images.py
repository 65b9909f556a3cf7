"""The container images of local nodes: those that they start with, and those that users load."""

import hashlib
import shutil
import subprocess
import time
from contextlib import suppress
from pathlib import Path

from moorage.binaries.resolver import Program
from moorage.drivers.local import processes
from moorage.model.errors import MoorageError
from moorage.nodes import Description, Process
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


def import_archive(ctr: Program, node: str, init_pid: int, snapshotter: str, archive: Path) -> None:
    socket = f"/proc/{init_pid}/root{containerd.SOCKET}"
    try:
        result = subprocess.run(
            [ctr.path, f"--address={socket}", *_import_arguments(snapshotter), archive],
            env=processes.environment(ctr.library_folders),
            capture_output=True,
            text=True,
            timeout=900,
        )
    except subprocess.TimeoutExpired:
        raise MoorageError(f"{node} did not take the archive in 15 minutes") from None
    if result.returncode:
        raise MoorageError(f"{node} refused the archive: {result.stderr.strip()}")


def _import_arguments(snapshotter: str) -> tuple[str, ...]:
    return ("--namespace=k8s.io", "images", "import", f"--snapshotter={snapshotter}")
