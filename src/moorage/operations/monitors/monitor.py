"""What the monitors share."""

import logging
import threading
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterator
from datetime import UTC, datetime, timedelta
from itertools import takewhile

from moorage.drivers.contract import Target
from moorage.model.cluster import Cluster
from moorage.model.errors import StorageError
from moorage.model.operation import State
from moorage.operations.dependencies import Dependencies
from moorage.operations.engine import transitions
from moorage.operations.engine.kind import Kind, Request, type_of
from moorage.reconcile import health
from moorage.util.retry import Backoff

log = logging.getLogger(__name__)
# However many clusters there are, a monitor takes a twentieth of a processor at most.
_REST_PER_SECOND_OF_WORK = 20


class Monitor(ABC):
    def __init__(self, deps: Dependencies, seconds: float) -> None:
        self.deps, self.seconds = deps, seconds
        self.stopping = threading.Event()
        self._started_at = datetime.now(UTC)
        self._work_seconds: list[float] = []

    @abstractmethod
    def check(self) -> None: ...

    def start(self) -> None:
        threading.Thread(target=self._repeat, name=type(self).__name__, daemon=True).start()

    def stop(self) -> None:
        self.stopping.set()

    def idle_clusters(self, drivers: Collection[str]) -> Iterator[list[Target]]:
        """In pages, the clusters of this replica's share that are not stopped, and that no operation is changing."""
        after = ""
        while drivers and not self.stopping.is_set():
            with self.deps.database.read() as tx:
                clusters = tx.clusters.of_drivers(drivers, after)
                own = (
                    item for item in clusters if self.deps.replica.watches(item.uuid, item.host) and not item.stopped_at
                )
                idle = [item for item in own if item.status.settled or item.status in health.FAILED_CHANGES]
                targets = self.deps.targets(tx, idle) if idle else []
            if not clusters:
                return
            yield targets
            after = clusters[-1].uuid

    def guarded(self, check: Callable[[Target], None], target: Target) -> None:
        """One cluster's fault must not hide the others. It may run on any thread."""
        began = time.thread_time()
        try:
            check(target)
        except Exception:
            log.exception("Cannot watch the cluster %s", target.cluster.name)
        self._work_seconds.append(time.thread_time() - began)

    def submit(self, cluster: Cluster, request: Callable[[Cluster], Request]) -> None:
        """Queues the request, unless the cluster has been changed since it was checked."""
        with self.deps.database.write(cluster.uuid) as tx:
            current = tx.clusters.get(cluster.uuid)
            if current and current.updated_at == cluster.updated_at:
                transitions.submit(self.deps, tx, current, None, request(current))

    def seconds_until_retry(self, cluster: Cluster, kind: type[Kind], backoff: Backoff) -> float | None:
        """None unless the cluster's last change was of that kind and did not succeed. A new server tries at once."""
        if not cluster.status.failed:
            return None
        with self.deps.database.read() as tx:
            changes = (item for item in tx.operations.newest(cluster.uuid, 100) if type_of(item).statuses)
        failures = list(takewhile(lambda item: type_of(item) is kind and item.state is not State.SUCCEEDED, changes))
        if not (failures and (last := failures[0].finished_at)):
            return None
        due = last + timedelta(seconds=backoff.delay(len(failures)) if last >= self._started_at else 0)
        return max(0, (due - datetime.now(UTC)).total_seconds())

    def _repeat(self) -> None:
        seconds = min(self.seconds, 300)  # Soon after a start too, for a server that never runs for long.
        while not self.stopping.wait(seconds):
            began, self._work_seconds = time.thread_time(), []
            try:
                self.check()
            except StorageError as error:
                log.warning("%s waits: %s", type(self).__name__, error)
            except Exception:
                log.exception("%s has failed; it tries again", type(self).__name__)
            worked = time.thread_time() - began + sum(self._work_seconds)
            seconds = max(self.seconds, _REST_PER_SECOND_OF_WORK * worked)
