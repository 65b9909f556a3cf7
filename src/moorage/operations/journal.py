"""Writes what one operation is doing into its row, its events and its cluster's statuses."""

import logging
import time
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from typing import Any

from moorage.model import changes, lifecycle, limits
from moorage.model.cluster import Cluster
from moorage.model.observation import KubeView, Observation
from moorage.model.operation import Action, Operation, State
from moorage.model.status import Status
from moorage.operations import intake
from moorage.operations.dependencies import Dependencies
from moorage.reconcile import health
from moorage.store.database import Transaction

log = logging.getLogger(__name__)
_BYTES_INTERVAL_SECONDS = 0.2


class Journal:
    def __init__(self, own: Dependencies, operation: Operation) -> None:
        self._database, self._queue, self._replica, self._operation = own.database, own.queue, own.replica, operation
        self._events = 0
        self._reason = operation.reason
        self._bytes_written_at = 0.0
        self._facts: object = None

    @contextmanager
    def writing(self) -> Iterator[Transaction]:
        with self._database.write() as tx:
            self._replica.check_claim(tx)
            yield tx

    def start(self) -> datetime:
        """When the operation first started, which may have been under an earlier server."""
        started_at = self._operation.started_at or datetime.now(UTC)
        with self.writing() as tx:
            if self._operation.started_at:
                tx.operations.add_event(self._operation.uuid, "Resumed after a restart of the server")
            tx.operations.update(self._operation.uuid, state=State.RUNNING, started_at=started_at)
        return started_at

    def read(self) -> Operation:
        with self._database.read() as tx:
            return tx.operations.get(self._operation.uuid) or self._operation

    def note(self, reason: str, done: int = 0, total: int = 0) -> None:
        is_new = reason != self._reason
        if not is_new and not (total and time.monotonic() - self._bytes_written_at > _BYTES_INTERVAL_SECONDS):
            return
        with self.writing() as tx:
            tx.operations.update(
                self._operation.uuid, reason=reason, bytes_done=done if total else None, bytes_total=total or None
            )
            if is_new and (cluster := self._record(tx, reason)):
                tx.clusters.save(cluster, lifecycle.working(cluster, self._operation, reason))
        self._reason, self._bytes_written_at = reason, time.monotonic()
        self._queue.bell.ring(self._operation.uuid)

    def note_observed(self, cluster: Cluster, seen: Observation, kube: KubeView | None) -> None:
        after = health.observed(cluster, seen, kube)
        facts = (
            after.api_address,
            after.health_status_reason,
            [(item.nodes, item.stack_id) for item in after.nodegroups],
        )
        if facts != self._facts:
            with self.writing() as tx:
                if stored := tx.clusters.get(cluster.uuid):
                    tx.clusters.save(stored, health.observed(stored, seen, kube), only_observed=True)
            self._facts = facts

    def keep(self, **results: object) -> None:
        with self.writing() as tx:
            self.keep_in(tx, **results)

    def keep_in(self, tx: Transaction, **results: object) -> None:
        stored = tx.operations.get(self._operation.uuid) or self._operation
        tx.operations.update(stored.uuid, parameters={**stored.parameters, **results})

    def finish(self, state: State, reason: str) -> None:
        action = self._operation.action
        with self.writing() as tx:
            tx.operations.update(
                self._operation.uuid,
                state=state,
                reason=reason,
                paused=False,
                bytes_done=None,
                bytes_total=None,
                finished_at=datetime.now(UTC),
            )
            # A federation's manifest is kept after a failure, so that it can be resumed.
            ends_it = (state, action) == (
                State.SUCCEEDED,
                Action.APPLY_FEDERATION,
            ) or action is Action.DELETE_FEDERATION
            if ends_it or action is Action.APPLY:
                tx.operations.drop_spent_payloads(self._operation.cluster_id)
            if cluster := self._record(tx, reason):
                self._settle(tx, cluster, reason, state)
        self._queue.bell.ring(self._operation.uuid)

    def _record(self, tx: Transaction, reason: str) -> Cluster | None:
        """Returns the cluster, if its statuses are still this operation's to set."""
        log.info("%s of %s: %s", self._operation.action, self._operation.cluster_name, reason)
        self._events += 1
        if self._events <= limits.EVENTS_PER_OPERATION:
            tx.operations.add_event(self._operation.uuid, reason)
        if (tx.operations.get(self._operation.uuid) or self._operation).superseded:
            return None
        return tx.clusters.get(self._operation.cluster_id)

    def _settle(self, tx: Transaction, cluster: Cluster, reason: str, state: State) -> None:
        operation, parameters = self._operation, self._operation.parameters
        if state is State.FAILED and parameters.keys() & {"undo", "way_back"}:
            way_back: dict[str, Any] = parameters.get("way_back", {})
            intake.submit(
                *(tx, self._queue, cluster, Action.ROLLBACK, operation.user_id, f"Rolling back, since: {reason}"),
                wanted=changes.undo(cluster, parameters.get("undo", ())),
                groups=[
                    item
                    for item in cluster.nodegroups
                    if item.uuid in operation.nodegroups and not item.status.deleting
                ],
                parameters={**way_back, "cause": reason},
            )
            cluster = tx.clusters.get(cluster.uuid) or cluster
        later = tx.operations.unfinished(cluster.uuid)
        after = lifecycle.ended(cluster, operation, reason, succeeded=state is State.SUCCEEDED, later=later)
        if after is None:
            tx.clusters.delete(cluster.uuid)
            return
        tx.clusters.save(cluster, after)
        if after.status is Status.CREATE_FAILED:
            for doomed in later:
                tx.operations.update(doomed.uuid, superseded=True)
