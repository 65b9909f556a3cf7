"""Gives the queue its one function, `take_step`, and turns every ending into a recorded one."""

import logging
import threading
import time
from pathlib import Path

from moorage.drivers.contract import Target
from moorage.drivers.registry import Registry
from moorage.model.errors import MoorageError
from moorage.model.operation import Action, Operation, State
from moorage.model.status import Status
from moorage.operations import applying
from moorage.operations.journal import Journal
from moorage.operations.queue import Queue
from moorage.operations.run import InterruptedRun, Run
from moorage.pki.sealing import Sealer
from moorage.store.database import Database

log = logging.getLogger(__name__)


class Runner:
    def __init__(
        self,
        database: Database,
        drivers: Registry,
        sealer: Sealer,
        queue: Queue,
        uploads: Path,
        charts: applying.GetChartWork,
    ) -> None:
        self._queue, self._charts = queue, charts
        self._database, self._drivers, self._sealer, self._uploads = database, drivers, sealer, uploads
        self._runs: dict[str, Run] = {}
        self._in_hand: set[str] = set()
        self._stopping = threading.Event()

    def take_step(self, operation_id: str) -> bool:
        """Whether the operation has ended."""
        self._in_hand.add(operation_id)
        try:
            with self._database.read() as tx:
                operation = tx.operations.get(operation_id)
            if operation is None or operation.state.finished:
                return True
            ending = self._advance(operation)
            if ending:
                Journal(self._database, self._queue, operation).finish(*ending)
                self._tidy_up(operation)
            return ending is not None
        finally:
            self._in_hand.discard(operation_id)

    def sweep_uploads(self) -> None:
        """Remove the uploads that a killed server left behind. Call it before any request is served."""
        with self._database.read() as tx:
            needed = {operation.parameters.get("upload") for operation in tx.operations.unfinished()}
        for path in self._uploads.glob("*"):
            if path.name not in needed:
                path.unlink(missing_ok=True)

    def stop(self, patience_seconds: float) -> None:
        """End the waits, and give the steps in hand time to finish. One that does not is repeated later."""
        self._stopping.set()
        deadline = time.monotonic() + patience_seconds
        while self._in_hand and time.monotonic() < deadline:
            time.sleep(0.02)

    def _advance(self, operation: Operation) -> tuple[State, str] | None:
        if operation.cancel_requested:
            with self._database.read() as tx:
                cluster = tx.clusters.get(operation.cluster_id)
            never_made = cluster and cluster.status is Status.CREATE_FAILED
            return State.CANCELLED, "The cluster could not be made" if never_made else "Cancelled by a delete"
        if operation.uuid not in self._runs:
            journal = Journal(self._database, self._queue, operation)
            self._runs[operation.uuid] = Run(operation, journal, self._queue.bell, self._uploads, self._stopping)
        run = self._runs[operation.uuid]
        try:
            with self._database.read() as tx:
                cluster = tx.clusters.get(operation.cluster_id)
                if cluster is None:
                    return State.CANCELLED, "The cluster no longer exists"
                (template,) = tx.templates.find(cluster.cluster_template_id)
                keys = tx.keys.get(cluster.uuid, self._sealer)
            target = Target(cluster=cluster, template=template, keys=keys, progress=run.progress)
            if operation.action is Action.APPLY:
                request = self._uploads / operation.parameters["upload"]
                words = applying.run(self._charts(), target, request, self._sealer, run.journal, run.check_interrupted)
                return State.SUCCEEDED, words
            closing_words = run.advance(self._drivers.get(cluster.driver), target)
        except InterruptedRun:
            return None
        except (MoorageError, OSError) as error:
            return State.FAILED, str(error)
        except Exception as error:
            log.exception("Operation %s met a fault", operation.uuid)
            return State.FAILED, f"A fault in Moorage or its driver ({error!r}); the server's log has the details"
        return (State.SUCCEEDED, closing_words) if closing_words else None

    def _tidy_up(self, operation: Operation) -> None:
        if run := self._runs.pop(operation.uuid, None):
            run.close()
        if upload := operation.parameters.get("upload"):
            (self._uploads / upload).unlink(missing_ok=True)
