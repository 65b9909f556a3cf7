"""A node's view of the files: a disk of its own, with the host's programs lent to it read-only.

So a hostPath volume lands on the node's disk, and goes with the node. Private keys stay in memory.
"""

import os
import re
import shutil
from pathlib import Path

from moorage.drivers.local.runtime import linux
from moorage.drivers.local.runtime.cgroups import Cgroup
from moorage.drivers.local.runtime.daemon import Spec

_HOST_FOLDERS = (
    *("/usr", "/bin", "/sbin", "/lib", "/lib64", "/nix/store"),
    *("/etc/alternatives", "/etc/ssl", "/etc/pki", "/etc/ca-certificates"),
)
_HOST_FILES = ("/etc/ld.so.cache", "/etc/os-release", "/etc/protocols")
# The kubelet insists on these host-wide settings. It is shown files that already say so.
_KERNEL_SETTINGS = {
    "vm/overcommit_memory": 1,
    "vm/panic_on_oom": 0,
    "kernel/panic": 10,
    "kernel/panic_on_oops": 1,
    "kernel/keys/root_maxkeys": 1000000,
    "kernel/keys/root_maxbytes": 25000000,
}


def enter(root: Path, spec: Spec, cgroup: Cgroup) -> None:
    linux.mount("", "/", flags=linux.RECURSIVE | linux.PRIVATE)
    linux.bind(root, root)
    _folder(root, "/tmp").chmod(0o1777)
    _folder(root, "/var/lib")
    _link(root, "/var/run", "../run")
    linux.mount("tmpfs", _folder(root, "/run"), "tmpfs", options="mode=755")
    linux.mount("tmpfs", _folder(root, spec["secrets_folder"]), "tmpfs", options="mode=700")
    linux.mount("proc", _folder(root, "/proc"), "proc")
    linux.mount("sysfs", _folder(root, "/sys"), "sysfs")
    linux.bind(Path("/dev"), _folder(root, "/dev"))
    _mount_cgroups(root / "sys/fs/cgroup", cgroup)
    _disguise_host(root, spec)
    _lend_host_files(root, spec["shared_folders"])
    for source, path, read_only in spec.get("mounts", ()):
        _mount_from_host(Path(source), root, path, read_only=read_only)
    # From here on, a link that a pod left on the disk cannot lead to the host's files.
    linux.change_root(root)
    linux.mount("", "/", flags=linux.RECURSIVE | linux.SHARED)


def write_files(spec: Spec) -> None:
    for path, target in spec["links"].items():
        _link(Path("/"), path, target)
    for path, text in spec["files"].items():
        # Without namespaces there is no tmpfs to be had, so each key is a link to this process's memory.
        if not spec["isolated"] and path.startswith(spec["secrets_folder"]):
            descriptor = os.memfd_create("key")
            os.write(descriptor, text.encode())
            _link(Path("/"), path, f"/proc/{os.getpid()}/fd/{descriptor}")
        else:
            _write(Path(path), text)


def _mount_cgroups(target: Path, cgroup: Cgroup) -> None:
    if cgroup.unified_folder:
        linux.mount("cgroup2", target, "cgroup2")
        return
    linux.mount("tmpfs", target, "tmpfs", options="mode=755")
    for controllers in cgroup.folders:
        name = controllers.removeprefix("name=")
        options = controllers if name == controllers else f"none,{controllers}"
        linux.mount("cgroup", _folder(target, name), "cgroup", options=options)
        for alias in set(name.split(",")) - {name}:
            (target / alias).symlink_to(name)


def _disguise_host(root: Path, spec: Spec) -> None:
    # The kubelet takes the node's capacity, and so its eviction threshold, from MemTotal.
    memory = re.sub(r"\d+", str(spec["memory"] // 1024), Path("/proc/meminfo").read_text(), count=1)
    masks = {"meminfo": memory}
    if not spec["rootless"]:
        masks |= {f"sys/{name}": f"{value}\n" for name, value in _KERNEL_SETTINGS.items()}
    for name, text in masks.items():
        if (root / "proc" / name).exists():
            _write(root / "run/masks" / name, text)
            linux.bind(root / "run/masks" / name, root / "proc" / name)


def _lend_host_files(root: Path, shared_folders: list[str]) -> None:
    _folder(root, "/etc")
    for name in _HOST_FILES:
        if Path(name).exists():
            (root / name[1:]).unlink(missing_ok=True)
            shutil.copyfile(name, root / name[1:])
    lent: list[Path] = []
    for source in map(Path, (*_HOST_FOLDERS, *sorted(shared_folders))):
        if not source.is_dir() or any(source.is_relative_to(other) for other in lent):
            continue
        if source.is_symlink() and source.parent == Path("/"):
            _link(root, str(source), str(source.readlink()))
        else:
            linux.bind(source, _folder(root, str(source)), read_only=True)
        lent.append(source)


def _mount_from_host(source: Path, root: Path, path: str, *, read_only: bool) -> None:
    target = root / path.lstrip("/")
    if target.resolve() != root.resolve() / path.lstrip("/"):
        raise OSError(f"{path} is behind a link")
    if not source.exists():  # Its disk may be unplugged, which is no reason for the cluster to stay down.
        print(f"{source} is missing, so nothing is mounted on {path}", flush=True)
        return
    if source.is_dir():
        _folder(root, path)
    elif not target.exists():
        _write(target, "")
    linux.bind(source, target, read_only=read_only)


def _folder(root: Path, path: str) -> Path:
    folder = root / path.lstrip("/")
    folder.mkdir(parents=True, exist_ok=True)
    return folder


def _link(root: Path, path: str, target: str) -> None:
    link = root / path.lstrip("/")
    link.parent.mkdir(parents=True, exist_ok=True)
    link.unlink(missing_ok=True)
    link.symlink_to(target)


def _write(path: Path, text: str) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text, encoding="utf-8")
    if text.startswith("#!"):
        path.chmod(0o755)
