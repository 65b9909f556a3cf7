"""Boots a Debian root with its own systemd, in namespaces. Usage: ROOT USR CGROUP_RECORD NUMBER

It is root on this machine's kernel, so all that is host-wide is read-only to it, or missing.
"""

import ctypes
import os
import socket
import stat
import subprocess
import sys
from pathlib import Path

from moorage.drivers.local.runtime import filesystem, linux
from moorage.drivers.local.runtime.cgroups import Cgroup

# kmsg is one more /dev/null.
_DEVICES = {"null": 3, "zero": 5, "full": 7, "random": 8, "urandom": 9, "kmsg": 3}
_READ_ONLY, _REMOUNT = 0x1, 0x20
_DROP_CAPABILITY, _SYS_MODULE, _SYS_RAWIO, _SYS_TIME = 24, 16, 17, 25


def connect(number):
    outer = os.open("/proc/self/ns/net", os.O_RDONLY)
    linux.unshare(linux.NEW_NET)
    inside = f"""link set lo up
        link add eth0 address 02:00:00:00:00:{number:02x} type veth peer name host{number} netns {os.getppid()}
        address add 10.0.0.{number}/24 dev eth0
        link set eth0 up
        route add default via 10.0.0.1"""
    subprocess.run(["ip", "-batch", "-"], input=inside, text=True, check=True)
    outside = ["ip", "link", "set", f"host{number}", "master", "lan", "up"]
    subprocess.run(outside, check=True, preexec_fn=lambda: linux.enter(outer))


def mount_all(root, usr, cgroup):
    linux.mount("", "/", flags=linux.RECURSIVE | linux.PRIVATE)
    linux.bind(root, root)
    linux.bind(usr, root / "usr", read_only=True)
    for name in ("run", "dev"):
        linux.mount("tmpfs", root / name, "tmpfs", options="mode=755")
    for name, minor in _DEVICES.items():
        os.mknod(root / "dev" / name, stat.S_IFCHR | 0o666, os.makedev(1, minor))
    (root / "dev/pts").mkdir()
    linux.mount("devpts", root / "dev/pts", "devpts", options="newinstance,ptmxmode=666")
    (root / "dev/ptmx").symlink_to("pts/ptmx")

    linux.mount("proc", root / "proc", "proc")
    linux.bind(root / "proc/sys", root / "proc/sys", read_only=True)
    linux.bind(Path("/proc/sys/net"), root / "proc/sys/net")
    filesystem._disguise_host(root, {"memory": 4 << 30, "rootless": False})

    linux.mount("sysfs", root / "sys", "sysfs", flags=_READ_ONLY)
    first_version = Cgroup({key: folder for key, folder in cgroup.folders.items() if key != "unified"})
    filesystem._mount_cgroups(top := root / "sys/fs/cgroup", first_version)
    if "unified" in cgroup.folders:
        (top / "unified").mkdir()
        linux.mount("cgroup2", top / "unified", "cgroup2")
    if not cgroup.unified_folder:
        linux.mount("", top, flags=_REMOUNT | _READ_ONLY)
    linux.change_root(root)
    linux.mount("", "/", flags=linux.RECURSIVE | linux.SHARED)


def main(root, usr, cgroup, number):
    os.umask(0)
    connect(number)
    cgroup.join()
    linux.unshare(linux.NEW_CGROUP | linux.NEW_MOUNTS | linux.NEW_UTS | linux.NEW_IPC | linux.NEW_PID)
    linux.die_with_parent()
    if os.fork():
        os.wait()
        return
    linux.die_with_parent()
    socket.sethostname(root.name)
    mount_all(root, usr, cgroup)
    for capability in (_SYS_MODULE, _SYS_RAWIO, _SYS_TIME):
        ctypes.CDLL(None).prctl(_DROP_CAPABILITY, capability, 0, 0, 0)
    os.umask(0o22)
    os.execve("/lib/systemd/systemd", ["systemd"], {"container": "test"})


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]), Cgroup.load(Path(sys.argv[3])), int(sys.argv[4]))
