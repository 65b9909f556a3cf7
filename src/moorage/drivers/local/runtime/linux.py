"""The system calls that Python 3.11 lacks."""

import ctypes
import os
import signal
from pathlib import Path

NEW_MOUNTS = 0x00020000
NEW_CGROUP = 0x02000000
NEW_UTS = 0x04000000
NEW_IPC = 0x08000000
NEW_USER = 0x10000000
NEW_PID = 0x20000000
NEW_NET = 0x40000000

_READ_ONLY = 0x1
_REMOUNT = 0x20
_BIND = 0x1000
RECURSIVE = 0x4000
PRIVATE = 0x40000
SHARED = 0x100000
_DETACH = 0x2
_SET_PARENT_DEATH_SIGNAL = 1
_PIVOT_ROOT = {"x86_64": 155, "aarch64": 41, "riscv64": 41, "ppc64le": 203, "s390x": 217}

_libc = ctypes.CDLL(None, use_errno=True)


def unshare(flags: int) -> None:
    _check(_libc.unshare(flags), "making namespaces")


def enter(namespace: int) -> None:
    _check(_libc.setns(namespace, 0), "entering a namespace")


def mount(source: str | Path, target: str | Path, kind: str = "", flags: int = 0, options: str = "") -> None:
    result = _libc.mount(
        os.fsencode(source), os.fsencode(target), kind.encode(), ctypes.c_ulong(flags), options.encode()
    )
    _check(result, f"mounting {source} on {target}")


def bind(source: Path, target: Path, *, read_only: bool = False) -> None:
    mount(source, target, flags=_BIND | RECURSIVE)
    if read_only:
        # A user namespace may not drop the flags that the mount came with.
        kept = os.statvfs(target).f_flag & (os.ST_NOSUID | os.ST_NODEV | os.ST_NOEXEC)
        mount("", target, flags=_BIND | _REMOUNT | _READ_ONLY | kept)


def change_root(root: Path) -> None:
    """Make `root`, a mount point, this namespace's root, and let go of the host's mounts."""
    os.chdir(root)
    _check(_libc.syscall(_PIVOT_ROOT[os.uname().machine], b".", b"."), "changing the root")
    _check(_libc.umount2(b".", _DETACH), "detaching the host's root")
    os.chdir("/")


def die_with_parent() -> None:
    _libc.prctl(_SET_PARENT_DEATH_SIGNAL, int(signal.SIGKILL))


def set_network_option(name: str, value: int) -> None:
    """Everything under net/ belongs to the caller's own network namespace."""
    Path("/proc/sys/net", name).write_text(str(value))


def _check(result: int, doing: str) -> None:
    if result < 0:
        number = ctypes.get_errno()
        raise OSError(number, f"{os.strerror(number)} while {doing}")
