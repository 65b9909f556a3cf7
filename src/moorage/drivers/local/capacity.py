"""Whether the host has room for a cluster: memory, disk, and a port for its API."""

import os
import random
import re
import shutil
import socket
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path

from moorage.drivers.local.catalog import Flavor
from moorage.drivers.local.runtime import cgroups
from moorage.model.errors import InvalidError

MIB = 1024**2
# What an idle node takes. A flavor is a limit, and reserves nothing.
MASTER_MEMORY, WORKER_MEMORY = 600 * MIB, 150 * MIB
MASTER_DISK, WORKER_DISK = 300 * MIB, 50 * MIB
DOWNLOAD_DISK = 1500 * MIB
# Below the ports that the kernel gives to outgoing connections, so that it is still free after a reboot.
_API_PORTS = range(20443, 30000)


def check_nodes(folder: Path, masters: int, workers: int, *, is_swarm: bool) -> None:
    needed, free = masters * (WORKER_MEMORY if is_swarm else MASTER_MEMORY) + workers * WORKER_MEMORY, free_memory()
    if needed > free:
        raise InvalidError(
            f"Too little memory: these nodes need {needed // MIB} MiB and the host has {free // MIB} MiB free; "
            "ask for fewer nodes, or delete a cluster"
        )
    check_disk(folder, masters * MASTER_DISK + workers * WORKER_DISK, "these nodes")


def check_disk(folder: Path, needed: int, purpose: str) -> None:
    if needed > (free := free_disk(folder)):
        raise InvalidError(
            f"Too little disk: {purpose} need {needed // MIB} MiB and {folder} has {free // MIB} MiB free"
        )


def free_disk(folder: Path) -> int:
    return shutil.disk_usage(next(path for path in (folder, *folder.parents) if os.path.isdir(path))).free  # noqa: PTH112


def free_memory() -> int:
    """What the host can spare, or the lowest limit of a cgroup that we run under."""
    limits = [_meminfo("MemAvailable")]
    for folder in cgroups.Cgroup.own().folders.values():
        for level in (folder, *folder.parents):
            for name in ("memory.max", "memory.limit_in_bytes"):
                with suppress(OSError, ValueError):
                    limits.append(int((level / name).read_text()))
    return min(limits)


def within_host(flavor: Flavor) -> Flavor:
    """A node must not promise pods more than the whole host has."""
    return Flavor(min(flavor.cpus, host_cpus()), min(flavor.memory, _meminfo("MemTotal")))


def host_cpus() -> int:
    return os.cpu_count() or 1


def choose_port(wanted: int | None, reserved: Collection[int]) -> int:
    """`reserved` holds the ports of other clusters, which may be stopped just now."""
    # At random, since another server on this host has clusters that we know nothing of.
    for port in [wanted] if wanted else random.sample(_API_PORTS, len(_API_PORTS)):
        with suppress(OSError):
            if port not in reserved:
                socket.create_server(("127.0.0.1", port)).close()
                return port
    if wanted:
        owner = "another cluster" if wanted in reserved else "another program"
        raise InvalidError(f"The template's apiserver_port {wanted} is taken by {owner}; free it, or leave it unset")
    raise InvalidError(f"No port from {_API_PORTS.start} to {_API_PORTS.stop} is free for the cluster's API")


def _meminfo(field: str) -> int:
    match = re.search(rf"{field}:\s+(\d+) kB", Path("/proc/meminfo").read_text())
    assert match
    return int(match[1]) * 1024
