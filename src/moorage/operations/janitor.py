"""Removes old operations with their events, and old entries of the audit trail."""

import logging
import threading
from datetime import UTC, datetime, timedelta

from moorage.operations.dependencies import Dependencies

log = logging.getLogger(__name__)
_AT_ONCE = 200
_LONGEST_PAUSE = timedelta(hours=1)
_KEEP_STOPPED_REPLICAS = timedelta(days=1)


class Janitor:
    def __init__(self, parts: Dependencies, *, keep_operations: timedelta, keep_audit: timedelta) -> None:
        self._parts, self._keep_operations, self._keep_audit = parts, keep_operations, keep_audit
        self._stopping = threading.Event()

    def start(self) -> None:
        threading.Thread(target=self._keep_sweeping, name="janitor", daemon=True).start()

    def stop(self) -> None:
        self._stopping.set()

    def _keep_sweeping(self) -> None:
        pause = min(_LONGEST_PAUSE, self._keep_operations / 2).total_seconds()
        # Soon after a start too, for a server that never runs for an hour.
        wait = min(pause, 300)
        while not self._stopping.wait(wait):
            wait = pause
            try:
                if self._parts.replica.watches("janitor", None):
                    self._sweep(datetime.now(UTC))
            except Exception as error:
                log.warning("Cannot remove old records: %s", error)

    def _sweep(self, now: datetime) -> None:
        database = self._parts.database
        with database.write() as tx:
            tx.audit.prune(now - self._keep_audit)
            tx.heartbeats.forget(stopped_before=now - _KEEP_STOPPED_REPLICAS)
        while not self._stopping.is_set():
            with database.read() as tx:
                expired = tx.operations.expired(now - self._keep_operations, _AT_ONCE)
            if not expired:
                return
            self._parts.queue.forget(expired)
            with database.write() as tx:
                tx.operations.delete(expired)
