"""Becomes root in a new user namespace that holds the user's subordinate ids, for use without root."""

import os
import pwd
import subprocess
from contextlib import suppress
from pathlib import Path

from moorage.drivers.local.runtime import linux

IDS_NEEDED = 65536


def subordinate_range(table: str) -> tuple[int, int] | None:
    """The start and length of this user's range in /etc/subuid or /etc/subgid."""
    names = {str(os.getuid())}
    with suppress(KeyError):
        names.add(pwd.getpwuid(os.getuid()).pw_name)
    with suppress(OSError, ValueError):
        for line in Path("/etc", table).read_text().splitlines():
            owner, *numbers = line.strip().split(":")
            if owner in names and len(numbers) == 2 and int(numbers[1]) >= IDS_NEEDED:
                return int(numbers[0]), int(numbers[1])
    return None


def enter() -> None:
    target = str(os.getpid())
    commands = []
    for program, table, own_id in (("newuidmap", "subuid", os.getuid()), ("newgidmap", "subgid", os.getgid())):
        ids = subordinate_range(table)
        if ids is None:
            raise OSError(f"/etc/{table} gives this user no range of {IDS_NEEDED} ids")
        commands.append(f"{program} {target} 0 {own_id} 1 1 {ids[0]} {ids[1]}")
    # Only a process that stayed outside may write the maps, and only once the namespace exists.
    script = " && ".join(["read go", *commands])
    with subprocess.Popen(["/bin/sh", "-c", script], stdin=subprocess.PIPE, stderr=subprocess.PIPE) as mapper:
        linux.unshare(linux.NEW_USER)
        _, complaint = mapper.communicate(b"\n")
    if mapper.returncode:
        raise OSError(complaint.decode().strip())
