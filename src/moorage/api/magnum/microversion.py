"""The header OpenStack-API-Version, which may name several services."""

import re
from typing import NamedTuple

HEADER = "OpenStack-API-Version"
SERVICE = "container-infra"
# Magnum answers with the longest name, whichever it was called by.
REPLY_SERVICE = "container-infrastructure-management"
_SERVICE_NAMES = (SERVICE, "container-infrastructure", REPLY_SERVICE)


class Version(NamedTuple):
    major: int
    minor: int

    def __str__(self) -> str:
        return f"{self.major}.{self.minor}"


MINIMUM, MAXIMUM = Version(1, 1), Version(1, 14)
ROLLBACK = Version(1, 3)
RESIZE = Version(1, 7)
UPGRADE = Version(1, 8)
NODEGROUPS = Version(1, 9)
ZERO_NODES = Version(1, 10)
CREDENTIALS = Version(1, 12)
CLUSTER_ID = Version(1, 13)


def parse(header: str | None) -> Version:
    """The version asked for, which may be out of range. Raises ValueError."""
    if not header:
        return MINIMUM
    entries = [entry.lower().split() for entry in header.split(",")]
    for entry in entries:
        if len(entry) == 2 and entry[0] in _SERVICE_NAMES:
            if entry[1] == "latest":
                return MAXIMUM
            if match := re.fullmatch(r"([0-9]{1,6})\.([0-9]{1,6})", entry[1]):
                return Version(int(match[1]), int(match[2]))
    # Magnum takes "latest" under any service's name.
    if len(entries) == 1 and entries[0][1:] == ["latest"]:
        return MAXIMUM
    raise ValueError(f"The header {HEADER} must look like '{SERVICE} {MAXIMUM}' or '{SERVICE} latest', not {header!r}")
