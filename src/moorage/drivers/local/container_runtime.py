"""containerd and the pod network of a local node."""

import hashlib
import shutil
import subprocess
import time
from contextlib import suppress
from pathlib import Path

from moorage.binaries.resolver import Program
from moorage.drivers.kubernetes.description import Description, Process
from moorage.drivers.kubernetes.node_agents import RUNTIME_SOCKET
from moorage.drivers.local import base_images, processes, ways_out
from moorage.drivers.local.layout import Mode, NodeRecord
from moorage.model.errors import MoorageError
from moorage.model.template import Template

_STOCK = "/var/lib/moorage/images"
_IMPORT_ALL = f'for archive in {_STOCK}/*.tar; do "$@" "$archive" && rm "$archive" || exit; done'
READY = "base-images"
_REGISTRIES = "/etc/containerd/certs.d"
# overlayfs cannot keep its layers on these.
_NO_OVERLAY = {"overlay", "ecryptfs", "nfs", "nfs4", "9p", "virtiofs", "zfs"}


def add_containerd(node: Description, record: NodeRecord, template: Template, mode: Mode, snapshotter: str) -> None:
    rootless = str(mode is Mode.ROOTLESS).lower()
    unused = ("snapshotter.v1.aufs", "snapshotter.v1.btrfs", "snapshotter.v1.devmapper", "snapshotter.v1.zfs")
    configuration = f"""\
version = 2
disabled_plugins = [{", ".join(f'"io.containerd.{name}"' for name in ("internal.v1.opt", *unused))}]

[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "{base_images.PAUSE}"
restrict_oom_score_adj = true
# Loading a profile would change the host's kernel.
disable_apparmor = true
disable_hugetlb_controller = {rootless}
enable_unprivileged_ports = true
containerd.snapshotter = "{snapshotter}"
registry.config_path = "{_REGISTRIES}"
"""
    routed = {
        "type": "ptp",
        "ipam": {
            "type": "host-local",
            # In memory, so that a reboot leaks no address.
            "dataDir": "/run/cni-addresses",
            "ranges": [[{"subnet": record.pod_range}]],
            "routes": [{"dst": "0.0.0.0/0"}],
        },
    }
    host_ports = {"type": "portmap", "capabilities": {"portMappings": True}}
    node.file(
        "/etc/cni/net.d/10-moorage.conflist", {"cniVersion": "1.0.0", "name": "pods", "plugins": [routed, host_ports]}
    )
    node.files |= ways_out.registry_files(template, _REGISTRIES)
    node.processes += [
        Process(
            name="containerd",
            argv=node.command("containerd", {"config": node.file("/etc/containerd/config.toml", configuration)}),
            env=ways_out.proxy_environment(template),
            probe=("path", RUNTIME_SOCKET),
        ),
        Process(
            name=READY,
            argv=(
                *(f"{node.programs_folder}/busybox", "sh", "-c", _IMPORT_ALL, "import"),
                *(f"{node.programs_folder}/ctr", *_import_arguments(snapshotter)),
            ),
            after=("containerd",),
            once=True,
        ),
    ]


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
        mark = hashlib.file_digest(file, "sha256").hexdigest()[:16]
    earlier, draft = list(loaded.glob(f"*-{mark}.tar")), loaded / "draft"
    shutil.copyfile(archive, draft)
    draft.rename(loaded / f"{time.time_ns()}-{mark}.tar")
    for path in earlier:
        path.unlink()


def snapshotter_for(folder: Path) -> str:
    mounts = [line.split() for line in Path("/proc/self/mounts").read_text().splitlines()]
    holding = [fields for fields in mounts if folder.resolve().is_relative_to(fields[1])]
    kind = max(reversed(holding), key=lambda fields: len(fields[1]))[2] if holding else ""
    return "native" if kind in _NO_OVERLAY else "overlayfs"


def import_archive(ctr: Program, node: str, init_pid: int, snapshotter: str, archive: Path) -> None:
    socket = f"/proc/{init_pid}/root{RUNTIME_SOCKET}"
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
