"""Removes old operations with their events, and old entries of the audit trail."""

from datetime import UTC, datetime, timedelta

from moorage.operations.dependencies import Dependencies
from moorage.operations.monitors.monitor import Monitor

_AT_ONCE = 200
_LONGEST_PAUSE = timedelta(hours=1)
_KEEP_STOPPED_REPLICAS = timedelta(days=1)


class RetentionMonitor(Monitor):
    def __init__(self, deps: Dependencies, *, keep_operations: timedelta, keep_audit: timedelta) -> None:
        super().__init__(deps, min(_LONGEST_PAUSE, keep_operations / 2).total_seconds())
        self._keep_operations, self._keep_audit = keep_operations, keep_audit

    def check(self) -> None:
        if not self.deps.replica.watches("janitor", None):  # Replicas of every release must agree on this key.
            return
        database, now = self.deps.database, datetime.now(UTC)
        with database.write("retention") as tx:
            tx.audit.prune(now - self._keep_audit)
            tx.heartbeats.forget(stopped_before=now - _KEEP_STOPPED_REPLICAS)
        while not self.stopping.is_set():
            with database.read() as tx:
                expired = tx.operations.expired(now - self._keep_operations, _AT_ONCE)
            if not expired:
                return
            self.deps.queue.forget(expired)
            with database.write("retention") as tx:
                tx.operations.delete(expired)
