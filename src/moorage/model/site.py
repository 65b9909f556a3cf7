"""What an operator looks at: quotas, and the heartbeats of servers."""

from dataclasses import dataclass
from datetime import datetime, timedelta

HEARTBEAT_INTERVAL = timedelta(seconds=10)
_MISSED_BEATS = 3


@dataclass(frozen=True, kw_only=True)
class Quota:
    """How many clusters a project may have. The default is not stored, so it has no id and no times."""

    project_id: str
    hard_limit: int
    id: int | None = None
    created_at: datetime | None = None
    updated_at: datetime | None = None


@dataclass(frozen=True, kw_only=True)
class Heartbeat:
    id: int
    host: str
    report_count: int
    created_at: datetime
    updated_at: datetime

    def is_up(self, now: datetime) -> bool:
        return now - self.updated_at <= _MISSED_BEATS * HEARTBEAT_INTERVAL
