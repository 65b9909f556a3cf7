"""What `moorage doctor` says of this host's fitness for local clusters."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from moorage.binaries.catalog import DEFAULT_KUBERNETES
from moorage.binaries.resolver import Binaries
from moorage.drivers.contract import Finding
from moorage.drivers.local import capacity, processes, programs
from moorage.drivers.local.capacity import MIB
from moorage.drivers.local.layout import Mode
from moorage.drivers.local.privileges import FORBIDDEN, Privileges
from moorage.drivers.local.runtime import cgroups

TUN_DEVICE = Path("/dev/net/tun")
_INOTIFY_PER_NODE = 12
_PROFILE = """Save this as /etc/apparmor.d/moorage, and run: sudo apparmor_parser -r /etc/apparmor.d/moorage
It lets every program that this Python runs make user namespaces.
abi <abi/4.0>,
profile moorage "{python}" flags=(unconfined) {{
  userns,
}}"""


def findings(privileges: Privileges, binaries: Binaries, folder: Path, *, egress: bool) -> Iterator[Finding]:
    if privileges.missing:
        yield Finding("nodes", "problem", privileges.explain_missing())
        if FORBIDDEN in privileges.explain_missing():
            yield Finding("apparmor", "problem", _PROFILE.format(python=processes.PYTHON))
    else:
        user = "as root" if privileges.mode is Mode.ROOT else "without root"
        yield Finding("nodes", "ok", f"whole clusters run {user}, on cgroup v{2 if cgroups.is_unified() else 1}")
        if privileges.mode is not Mode.ROOT:
            yield Finding("swarm", "warning", "a local swarm needs a server that runs as root")
        if egress and not TUN_DEVICE.exists():
            yield Finding("egress", "problem", f"{TUN_DEVICE} is missing; load tun, or set MOORAGE_LOCAL_EGRESS=false")
    yield _programs(programs.needed(privileges.mode, egress=egress), binaries)
    yield _room("memory", capacity.free_memory(), capacity.MASTER_MEMORY + capacity.WORKER_MEMORY)
    yield _room("disk", capacity.free_disk(folder), capacity.MASTER_DISK + capacity.WORKER_DISK)
    with suppress(OSError):
        nodes = int(Path("/proc/sys/fs/inotify/max_user_instances").read_text()) // _INOTIFY_PER_NODE
        if nodes < 20:
            yield Finding("inotify", "warning", f"enough for about {nodes} nodes; raise fs.inotify.max_user_instances")


def _programs(names: tuple[str, ...], binaries: Binaries) -> Finding:
    if obstacles := [text for name in names if (text := binaries.obstacle(name, DEFAULT_KUBERNETES))]:
        return Finding("programs", "problem", "\n".join(obstacles))
    if absent := [name for name in names if not binaries.find(name, DEFAULT_KUBERNETES)]:
        return Finding(
            "programs", "ok", f"the first cluster fetches {len(absent)} of {len(names)} into {binaries.cache}"
        )
    return Finding("programs", "ok", f"all {len(names)} are at hand")


def _room(subject: str, free: int, needed: int) -> Finding:
    detail = f"{free // MIB} MiB free; a master and a worker need {needed // MIB} MiB"
    return Finding(subject, "ok" if free >= needed else "problem", detail)
