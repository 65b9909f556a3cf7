"""What an operator looks at: quotas, the heartbeats of servers, and the audit trail."""

from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Literal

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


@dataclass(frozen=True, kw_only=True)
class AuditEntry:
    uuid: str
    created_at: datetime
    request_id: str
    user_id: str
    user_name: str
    project_id: str
    action: str
    """The policy rule that was asked."""
    call: str
    subject: str | None
    outcome: Literal["accepted", "refused"]
    detail: str | None
