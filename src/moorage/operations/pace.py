"""When a running operation wakes, and when it must stop."""

import threading
import time
from datetime import UTC, datetime, timedelta

from moorage.model.errors import MoorageError
from moorage.model.operation import Operation
from moorage.operations.journal import Journal
from moorage.operations.notifier import Notifier
from moorage.reconcile import agenda

# Time that the server was away counts against the deadline, but a resumed operation gets a fair try.
_GRACE_AFTER_RESUME = timedelta(minutes=2)
_CHECK_SECONDS = 2


class InterruptedRun(BaseException):
    """A cancel or a shutdown. It is no Exception, so that it passes through a driver's handlers."""


class Pace:
    def __init__(self, operation: Operation, journal: Journal, bell: Notifier, stopping: threading.Event) -> None:
        self._journal, self._stopping, self._paused = journal, stopping, operation.paused
        self._allowed = timedelta(seconds=operation.timeout_seconds)
        self._deadline = journal.start() + self._allowed
        if operation.started_at:
            grace = self._allowed if agenda.is_rollout(operation) else _GRACE_AFTER_RESUME
            self._deadline = max(self._deadline, datetime.now(UTC) + grace)
        self._changed = threading.Event()
        self._wishes_changed = False
        self._check_due = 0.0
        self.close = bell.listen(operation.cluster_id, self._on_request)

    def wake(self) -> None:
        self._changed.set()

    def rest(self, seconds: float) -> bool:
        """Until something changes, at most. Returns whether a request has changed what is wanted."""
        self._changed.wait(min(seconds, _CHECK_SECONDS))
        self._changed.clear()
        self.check_interrupted()
        changed, self._wishes_changed = self._wishes_changed, False
        return changed

    def progress(self, doing: str, done: int, total: int) -> None:
        self.check_deadline(f"at the step: {doing}")
        self.check_interrupted()
        self._journal.note(doing, done, total)

    def renew_deadline(self) -> None:
        self._deadline = datetime.now(UTC) + self._allowed

    def check_deadline(self, where: str) -> None:
        if datetime.now(UTC) > self._deadline:
            raise MoorageError(f"Timed out after {int(self._allowed.total_seconds()) // 60} min {where}")

    def check_interrupted(self) -> None:
        if self._stopping.is_set():
            raise InterruptedRun
        if time.monotonic() >= self._check_due:
            self._check_due = time.monotonic() + _CHECK_SECONDS
            operation = self._journal.read()
            if operation.superseded or operation.cancel_requested:
                raise InterruptedRun
            self._wishes_changed |= operation.paused != self._paused
            self._paused = operation.paused

    def _on_request(self) -> None:
        self._check_due, self._wishes_changed = 0.0, True
        self._changed.set()
