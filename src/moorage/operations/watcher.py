"""Notices machines that have stopped, as after a reboot, and queues their restart."""

import logging
import threading
from datetime import UTC, datetime, timedelta
from itertools import takewhile

from moorage.drivers.contract import Capability
from moorage.drivers.registry import Registry
from moorage.model.cluster import Cluster
from moorage.model.lifecycle import WITHOUT_STATUS
from moorage.model.operation import Action, State
from moorage.model.status import Status
from moorage.operations import intake
from moorage.operations.queue import Queue
from moorage.store.database import Database

log = logging.getLogger(__name__)
_INTERVAL_SECONDS = 2
_FIRST_RETRY = timedelta(seconds=5)
_MOST_DOUBLINGS = 7


class Watcher:
    def __init__(self, database: Database, drivers: Registry, queue: Queue) -> None:
        self._database, self._queue = database, queue
        self._drivers = {
            name: item for name, item in drivers.enabled.items() if Capability.RESTART in item.capabilities
        }
        self._started_at = datetime.now(UTC)
        self._stopping = threading.Event()

    def start(self) -> None:
        """Looks once before it returns, so that no request sees a dead cluster called complete."""
        self._look()
        threading.Thread(target=self._keep_looking, name="watcher", daemon=True).start()

    def stop(self) -> None:
        self._stopping.set()

    def _keep_looking(self) -> None:
        while not self._stopping.wait(_INTERVAL_SECONDS):
            try:
                self._look()
            except Exception:
                log.exception("Cannot read the clusters to watch")

    def _look(self) -> None:
        with self._database.read() as tx:
            clusters = tx.clusters.of_drivers(self._drivers.keys())
        for cluster in clusters:
            try:
                if self._needs_restart(cluster):
                    self._restart(cluster)
            except Exception:
                log.exception("Cannot watch the cluster %s", cluster.name)

    def _needs_restart(self, cluster: Cluster) -> bool:
        if cluster.status in (Status.UPDATE_FAILED, Status.ROLLBACK_FAILED):
            if failures := self._failed_restarts(cluster):
                pause: timedelta = _FIRST_RETRY * 2 ** min(len(failures) - 1, _MOST_DOUBLINGS)
                return failures[0] < self._started_at or datetime.now(UTC) > failures[0] + pause
        elif not cluster.status.settled:
            return False
        seen = self._drivers[cluster.driver].observe(cluster)
        return not (seen.infrastructure_ready and all(machine.running for machine in seen.machines))

    def _failed_restarts(self, cluster: Cluster) -> list[datetime]:
        """When the latest unbroken run of them ended, newest first."""
        with self._database.read() as tx:
            newest = tx.operations.newest(cluster.uuid, 100)
        changes = (item for item in newest if item.action not in WITHOUT_STATUS)
        failures = takewhile(lambda item: (item.action, item.state) == (Action.RESTART, State.FAILED), changes)
        return [item.finished_at for item in failures if item.finished_at]

    def _restart(self, cluster: Cluster) -> None:
        with self._database.write() as tx:
            current = tx.clusters.get(cluster.uuid)
            if current and current.updated_at == cluster.updated_at:
                intake.submit(tx, self._queue, current, Action.RESTART, None, "Found machines stopped")
