"""A snapshot of a cluster's etcd, and which ones to keep."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import datetime
from enum import StrEnum

from moorage.model import versions
from moorage.model.errors import InvalidError

MOST_ON_REQUEST = 100
_KEPT_OF_EACH_CHANGE = 3


class Cause(StrEnum):
    REQUEST = "request"
    SCHEDULE = "schedule"
    UPGRADE = "upgrade"
    ROTATION = "rotation"
    RESTORE = "restore"
    STOP = "stop"


@dataclass(frozen=True, kw_only=True)
class Snapshot:
    uuid: str
    cluster_id: str
    project_id: str
    created_at: datetime
    cause: Cause
    coe_version: str | None
    """The first release did not record it."""
    size: int
    sha256: str
    """The size and the digest are those of the unencrypted file."""
    location: str
    """A path or an s3:// URL, so that it is still found once the setting has changed."""
    sealed_key: str = field(repr=False)


def expired(newest_first: Sequence[Snapshot], keep_scheduled: int) -> list[Snapshot]:
    """Each cause is counted apart, so that a busy schedule never pushes out the one from before an upgrade."""
    by_cause = defaultdict(list)
    for snapshot in newest_first:
        by_cause[snapshot.cause].append(snapshot)
    by_cause.pop(Cause.REQUEST, None)
    return [
        snapshot
        for cause, found in by_cause.items()
        for snapshot in found[keep_scheduled if cause is Cause.SCHEDULE else _KEPT_OF_EACH_CHANGE :]
    ]


def check_version(snapshot: Snapshot, masters_version: str | None) -> None:
    """An API server is sure to read only what its own minor version, and the one before, have stored."""
    taken, running = versions.parse(snapshot.coe_version), versions.parse(masters_version)
    if taken and running and not (taken.major == running.major and 0 <= running.minor - taken.minor <= 1):
        raise InvalidError(
            f"The snapshot is of Kubernetes {taken}, and the masters run {running}, which can read only its own "
            "minor version and the one before; choose another snapshot"
        )
