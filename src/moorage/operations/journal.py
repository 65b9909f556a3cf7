"""Writes what one operation is doing into its row, its events and its cluster's status.

Once a delete has asked for a cancel, the cluster's status is the delete's, and is left alone.
"""

import logging
import time
from dataclasses import replace
from datetime import UTC, datetime

from moorage.model.cluster import Cluster
from moorage.model.observation import Observation
from moorage.model.operation import STATUSES, Operation, State
from moorage.model.status import Status
from moorage.operations.bell import Bell
from moorage.store.database import Database, Transaction

log = logging.getLogger(__name__)
_BYTES_INTERVAL_SECONDS = 0.2


class Journal:
    def __init__(self, database: Database, bell: Bell, operation: Operation) -> None:
        self._database, self._bell, self._operation = database, bell, operation
        self._statuses = STATUSES.get(operation.action)
        self._reason = operation.reason
        self._bytes_written_at = 0.0
        self._facts: Observation | None = None

    def start(self) -> datetime:
        """When the operation first started, which may have been under an earlier server."""
        started_at = self._operation.started_at or datetime.now(UTC)
        with self._database.write() as tx:
            if self._operation.started_at:
                tx.operations.add_event(self._operation.uuid, "Resumed after a restart of the server")
            tx.operations.update(self._operation.uuid, state=State.RUNNING, started_at=started_at)
        return started_at

    def cancel_requested(self) -> bool:
        with self._database.read() as tx:
            return tx.operations.cancel_requested(self._operation.uuid)

    def note(self, reason: str, done: int = 0, total: int = 0) -> None:
        is_new = reason != self._reason
        if not is_new and not (total and time.monotonic() - self._bytes_written_at > _BYTES_INTERVAL_SECONDS):
            return
        with self._database.write() as tx:
            tx.operations.update(
                self._operation.uuid, reason=reason, bytes_done=done if total else None, bytes_total=total or None
            )
            if is_new:
                self._record(tx, reason, self._statuses.in_progress if self._statuses else None)
        self._reason, self._bytes_written_at = reason, time.monotonic()
        self._bell.ring(self._operation.uuid)

    def note_observed(self, cluster: Cluster, seen: Observation) -> None:
        places = tuple(replace(item, waiting_for=None, log_tail=None) for item in seen.machines)
        facts = replace(seen, machines=places, waiting_for=None)
        if facts != self._facts:
            with self._database.write() as tx:
                tx.clusters.set_observed(cluster, seen)
            self._facts = facts

    def finish(self, state: State, reason: str) -> None:
        status = None
        if self._statuses and state is not State.CANCELLED:
            status = self._statuses.complete if state is State.SUCCEEDED else self._statuses.failed
        with self._database.write() as tx:
            tx.operations.update(
                self._operation.uuid,
                state=state,
                reason=reason,
                bytes_done=None,
                bytes_total=None,
                finished_at=datetime.now(UTC),
            )
            self._record(tx, reason, status)
            if state is State.SUCCEEDED and self._statuses and self._statuses.complete is None:
                tx.clusters.delete(self._operation.cluster_id)
        self._bell.ring(self._operation.uuid)

    def _record(self, tx: Transaction, reason: str, status: Status | None) -> None:
        log.info("%s of %s: %s", self._operation.action, self._operation.cluster_name, reason)
        tx.operations.add_event(self._operation.uuid, reason)
        if status and not tx.operations.cancel_requested(self._operation.uuid):
            tx.clusters.set_status(self._operation.cluster_id, status, reason)
