"""One operation while this server runs it: its records, its deadline, and what its steps work with.

What a run holds in memory only saves work. After a crash a new one goes on from the database and from what it observes.
"""

import logging
import threading
import time
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import replace
from datetime import UTC, datetime, timedelta

from pydantic import BaseModel

from moorage.drivers.contract import Driver, Target
from moorage.kube.cluster_cache import ClusterCache
from moorage.model import lifecycle, limits
from moorage.model.cluster import Cluster
from moorage.model.errors import MoorageError
from moorage.model.observation import KubeView, Observation
from moorage.model.operation import Operation, State
from moorage.operations.dependencies import Dependencies
from moorage.reconcile import health, steps
from moorage.store.database import Transaction

log = logging.getLogger(__name__)
# A notification makes a run read its records again. This catches one that was lost between replicas.
_RESYNC_SECONDS = 10
_BYTES_INTERVAL_SECONDS = 0.2


class Interrupted(BaseException):
    """A cancel or a shutdown. It is no Exception, so that it passes through a driver's handlers."""


class Run:
    target: Target
    """Set for a cluster's operation, as it observes."""

    def __init__(
        self, deps: Dependencies, operation: Operation, wake: Callable[[], None], stopping: threading.Event
    ) -> None:
        self.deps, self.operation, self.wake = deps, operation, wake
        self.stored: Target | None = None
        """The cluster as it is stored. None for a federation, and once the cluster is deleted."""
        self.queued: list[Operation] = []
        self.sets_status = self.is_ending = False
        self.observation: tuple[Observation, KubeView | None] | None = None
        """It is stored with the next message."""
        self.kube: ClusterCache | None = None
        self.kube_identity: object = None
        self.cordoned: set[str] = set()
        """The nodes that we had cordoned when Kubernetes last answered."""
        self.completed = steps.Completed()
        self.remarks: list[str] = []
        """For the closing message."""
        self._stopping, self._message = stopping, operation.reason
        self._subscriptions: dict[Hashable, Callable[[], None]] = {}
        self._deadline = datetime.now(UTC)
        self._resync_at = self._bytes_written_at = 0.0
        self._events = 0
        self._version: object = None
        """What requests had stored when the latest write began."""

    @property
    def driver(self) -> Driver:
        return self.deps.drivers.get(self.target.cluster.driver)

    def start(self, grace: timedelta | None) -> None:
        """Time without a server counts. But a resumed operation gets at least `grace`, or its timeout if None."""
        self.subscribe("requests", lambda: self.deps.queue.notifier.listen(self.operation.cluster_id, self._on_request))
        with self._write() as tx:
            self._load(tx)
            operation, now = self.operation, datetime.now(UTC)
            if operation.state.finished or operation.superseded:
                return
            started_at, timeout = operation.started_at or now, timedelta(seconds=operation.timeout_seconds)
            self._deadline = started_at + timeout
            if operation.started_at:
                tx.operations.add_event(operation.uuid, "Resumed after a restart of the server")
                self._deadline = max(self._deadline, now + (grace or timeout))
            tx.operations.update(operation.uuid, state=State.RUNNING, started_at=started_at)

    def subscribe(self, key: Hashable, subscribe: Callable[[], Callable[[], None]]) -> None:
        """Once for each key. `subscribe` returns what ends the subscription, which lasts as long as the run."""
        if key not in self._subscriptions:
            self._subscriptions[key] = subscribe()

    def close(self) -> None:
        for unsubscribe in self._subscriptions.values():
            unsubscribe()
        if self.kube:
            self.kube.close()

    def refresh(self) -> None:
        if time.monotonic() >= self._resync_at:
            with self.deps.database.read() as tx:
                self._load(tx)

    def invalidate(self) -> None:
        self._resync_at = 0.0

    @contextmanager
    def transaction(self, *, exclusive: bool = False) -> Iterator[Transaction]:
        """For a step's own writes. An `exclusive` one may write to more than the operation's cluster or federation."""
        try:
            with self._write(exclusive=exclusive) as tx:
                yield tx
        finally:
            self.invalidate()

    def save(self, parameters: BaseModel, within: Transaction | None = None) -> None:
        """Replaces the operation's parameters, but keeps any that a newer release has added."""
        values = {**self.operation.parameters, **parameters.model_dump(mode="json")}
        with nullcontext(within) if within else self.transaction() as tx:
            tx.operations.update(self.operation.uuid, parameters=values)

    def is_current(self, tx: Transaction) -> bool:
        """Whether no request has changed the records since they were read. If one has, they are read again."""
        operation, updated_at = self.operation, self.stored and self.stored.cluster.updated_at
        flags = (operation.superseded, operation.cancel_requested, operation.paused)
        if self._version == (*flags, updated_at):
            return True
        self._load(tx)
        return False

    def begin(self, message: str) -> bool:
        """Records that a step begins, unless its plan is out of date."""
        with self._write(durable=False) as tx:
            if is_current := self.is_current(tx):
                self._record(tx, message or self._message or "")
        return is_current

    def note(self, news: object, done: int = 0, total: int = 0) -> None:
        """Says what the operation is doing or waiting for. It writes only what is new."""
        message = str(news)
        bytes_are_due = total and time.monotonic() - self._bytes_written_at > _BYTES_INTERVAL_SECONDS
        if message == self._message and not bytes_are_due and not self._has_observed_a_change():
            return
        with self._write(durable=False) as tx:
            if not self.is_current(tx):
                self.wake()
            self._record(tx, message, done, total)

    def progress(self, message: str, done: int, total: int) -> None:
        self.check(f"at the step: {message}")
        self.note(message, done, total)

    def check(self, where: str | None = None) -> None:
        """A long step calls this often. It raises if the step must stop; with `where`, for the deadline too."""
        if self._stopping.is_set():
            raise Interrupted
        self.deps.replica.check_lease()
        self.refresh()
        if self.operation.superseded or (self.operation.cancel_requested and not self.is_ending):
            raise Interrupted
        if where and not self.is_ending:
            self.check_deadline(where)

    def check_deadline(self, where: str) -> None:
        if datetime.now(UTC) > self._deadline:
            raise MoorageError(f"Timed out after {self.operation.timeout_seconds // 60} min {where}")

    def renew_deadline(self) -> None:
        self._deadline = datetime.now(UTC) + timedelta(seconds=self.operation.timeout_seconds)

    def with_observation(self, cluster: Cluster) -> Cluster:
        return health.with_observation(cluster, *self.observation) if self.observation else cluster

    @contextmanager
    def _write(self, *, exclusive: bool = False, durable: bool = True) -> Iterator[Transaction]:
        try:
            with self.deps.database.write(None if exclusive else self.operation.cluster_id, durable=durable) as tx:
                is_alive, self._version = tx.operations.version(self.operation.uuid, self.deps.replica.id)
                self.deps.replica.check_claim(is_alive=is_alive)
                yield tx
        except BaseException:
            self.invalidate()  # What is remembered may not have been committed.
            raise

    def _load(self, tx: Transaction) -> None:
        self._resync_at = time.monotonic() + _RESYNC_SECONDS  # First, so that a notification from now on counts.
        unfinished = {item.uuid: item for item in tx.operations.unfinished(self.operation.cluster_id)}
        own = unfinished.pop(self.operation.uuid, None) or tx.operations.get(self.operation.uuid)
        self.operation, self.queued = own or self.operation, list(unfinished.values())
        self._message = self.operation.reason
        cluster = tx.clusters.get(self.operation.cluster_id)
        self.stored = self.deps.target(tx, cluster) if cluster else None

    def _has_observed_a_change(self) -> bool:
        return bool(self.stored and self.with_observation(self.stored.cluster) != self.stored.cluster)

    def _record(self, tx: Transaction, message: str, done: int = 0, total: int = 0) -> None:
        operation, is_new = self.operation, message != self._message
        if is_new or total:
            tx.operations.update(
                operation.uuid, reason=message, bytes_done=done if total else None, bytes_total=total or None
            )
        if is_new:
            log.info("%s of %s: %s", operation.action, operation.cluster_name, message)
            self._events += 1
            if self._events <= limits.EVENTS_PER_OPERATION:
                tx.operations.add_event(operation.uuid, message)
        if self.stored:
            cluster = self.with_observation(self.stored.cluster)
            if is_new and self.sets_status and not operation.superseded:
                cluster = lifecycle.working(cluster, operation.nodegroups, message, datetime.now(UTC))
            tx.clusters.save(self.stored.cluster, cluster, only_observed=True)
            self.stored = replace(self.stored, cluster=cluster)
        self._message, self._bytes_written_at, self.observation = message, time.monotonic(), None
        tx.after_commit.append(lambda: self.deps.queue.notifier.notify(operation.uuid))

    def _on_request(self) -> None:
        self.invalidate()
        self.wake()


class Action(steps.Change):
    """A step that one kind defines in its own module, and that carries itself out."""

    def execute(self, run: Run) -> None:
        raise NotImplementedError
