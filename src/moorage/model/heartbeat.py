"""A replica's sign of life."""

from dataclasses import dataclass
from datetime import datetime, timedelta

HEARTBEAT_INTERVAL = timedelta(seconds=10)
_MISSED_BEATS = 3


@dataclass(frozen=True, kw_only=True)
class Heartbeat:
    id: int
    host: str
    replica: str | None
    """Names one run of a process. None once that has stopped, or been given up for dead."""
    site: str
    """Its machine and its home, which decide the local clusters that it can reach."""
    works: bool
    report_count: int
    created_at: datetime
    updated_at: datetime

    def is_up(self, now: datetime) -> bool:
        return self.replica is not None and now - self.updated_at <= _MISSED_BEATS * HEARTBEAT_INTERVAL
