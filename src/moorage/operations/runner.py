"""Gives the queue its one function, `take_step`, and turns every ending into a recorded one."""

import logging
import threading
import time
from typing import NamedTuple

from moorage.drivers.contract import Target
from moorage.model.errors import MoorageError, StorageError
from moorage.model.operation import Action, Operation, State
from moorage.model.status import Status
from moorage.operations import applying, metrics
from moorage.operations.dependencies import Dependencies
from moorage.operations.federal_run import FederalRun
from moorage.operations.journal import Journal
from moorage.operations.pace import InterruptedRun, Pace
from moorage.operations.run import Run
from moorage.reconcile import agenda
from moorage.util import origin
from moorage.util.origin import Origin

log = logging.getLogger(__name__)
Ending = tuple[State, str]


class _Running(NamedTuple):
    journal: Journal
    pace: Pace
    run: Run | FederalRun


class Runner:
    def __init__(self, parts: Dependencies) -> None:
        self._parts = parts
        self._running: dict[str, _Running] = {}
        self._in_hand: set[str] = set()
        self._stopping = threading.Event()

    @property
    def is_idle(self) -> bool:
        return not self._running

    def take_step(self, operation_id: str) -> bool:
        """Whether the operation has ended."""
        self._in_hand.add(operation_id)
        try:
            with self._parts.database.read() as tx:
                operation = tx.operations.get(operation_id)
                cluster = tx.clusters.get(operation.cluster_id) if operation else None
                target = self._parts.target(tx, cluster) if cluster else None
            if operation is None or operation.state.finished:
                if operation:
                    self._tidy_up(operation)
                return True
            origin.current.set(Origin(operation.request_id or "", operation_id=operation.uuid))
            ending = self._advance(operation, target)
            if ending:
                Journal(self._parts, operation).finish(*ending)
                self._tidy_up(operation)
                self._count(operation, ending[0])
            return ending is not None
        finally:
            self._in_hand.discard(operation_id)

    def sweep_uploads(self) -> None:
        """Remove the uploads that a killed server left behind. Call it before any request is served."""
        with self._parts.database.read() as tx:
            needed = {operation.parameters.get("upload") for operation in tx.operations.unfinished()}
        for path in self._parts.uploads.glob("*"):
            if path.name not in needed:
                path.unlink(missing_ok=True)

    def stop(self, patience_seconds: float) -> None:
        """End the waits, and give the steps in hand time to finish. One that does not is repeated later."""
        self._stopping.set()
        for running in list(self._running.values()):
            running.pace.wake()
        deadline = time.monotonic() + patience_seconds
        while self._in_hand and time.monotonic() < deadline:
            time.sleep(0.02)

    def _advance(self, operation: Operation, target: Target | None) -> Ending | None:
        if target is None and not operation.action.is_federal:
            return State.CANCELLED, "The cluster no longer exists"
        if target and operation.superseded:
            never_made = target.cluster.status is Status.CREATE_FAILED
            return State.CANCELLED, "The cluster could not be made" if never_made else "Cancelled by a delete"
        if operation.uuid not in self._running:
            journal = Journal(self._parts, operation)
            pace = Pace(operation, journal, self._parts.queue.bell, self._stopping)
            run = Run(self._parts, operation, journal, pace) if target else FederalRun(self._parts, journal, pace)
            self._running[operation.uuid] = _Running(journal, pace, run)
        running = self._running[operation.uuid]
        try:
            ending = self._step(operation, target, running)
            if ending and ending[0] is not State.SUCCEEDED and target and isinstance(running.run, Run):
                running.run.wind_down(operation, target)
        except InterruptedRun:
            return None
        return ending

    def _step(self, operation: Operation, target: Target | None, running: _Running) -> Ending | None:
        if operation.cancel_requested:
            if isinstance(running.run, FederalRun) and not running.run.has_wound_down(operation):
                return None
            way_on = "; nodes stay as they are until it is asked for again" if agenda.is_rollout(operation) else ""
            return State.CANCELLED, f"Cancelled on request{way_on}"
        try:
            if isinstance(running.run, FederalRun):
                closing_words = running.run.advance(operation)
            elif operation.action is Action.APPLY:
                assert target
                closing_words = applying.run(self._parts, operation, target, running.journal, running.pace)
            else:
                assert target
                closing_words = running.run.advance(operation, target)
        except StorageError:
            raise
        except (MoorageError, OSError) as error:
            return State.FAILED, str(error)
        except Exception as error:
            log.exception("Operation %s met a fault", operation.uuid)
            return State.FAILED, f"A fault in Moorage or its driver ({error!r}); the server's log has the details"
        return (State.SUCCEEDED, closing_words) if closing_words else None

    def _count(self, operation: Operation, state: State) -> None:
        metrics.OPERATION_SECONDS.labels(operation.action, state).observe(
            time.time() - operation.created_at.timestamp()
        )

    def _tidy_up(self, operation: Operation) -> None:
        if running := self._running.pop(operation.uuid, None):
            running.pace.close()
            running.run.close()
        if upload := operation.parameters.get("upload"):
            (self._parts.uploads / upload).unlink(missing_ok=True)
