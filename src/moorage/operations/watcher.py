"""Looks after settled clusters: records their health, and queues restarts, healing and renewals."""

import logging
import threading
import time
from collections.abc import Callable, Collection, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from itertools import takewhile

from moorage.drivers.contract import Capability, Target
from moorage.model.cluster import Cluster
from moorage.model.errors import MoorageError, StorageError
from moorage.model.federation import Federation
from moorage.model.lifecycle import WITHOUT_STATUS
from moorage.model.observation import Observation
from moorage.model.operation import Action, State
from moorage.operations import checkup, intake, inventory
from moorage.operations.dependencies import Dependencies
from moorage.reconcile import health, selection

log = logging.getLogger(__name__)
_STOPPED_SECONDS = 2
_FIRST_RETRY = timedelta(seconds=5)
_MOST_DOUBLINGS = 7
_RENEW_AFTER = 0.8
# However many clusters there are, watching them takes a twentieth of a processor at most.
_REST_PER_SECOND_OF_WORK = 20


class Watcher:
    def __init__(self, own: Dependencies, *, health_seconds: float, heal_after_seconds: float) -> None:
        self._parts, self._health_seconds, self._heal_after = own, health_seconds, heal_after_seconds
        drivers = own.drivers.enabled
        self._restarting = [name for name, item in drivers.items() if Capability.RESTART in item.capabilities]
        self._started_at = datetime.now(UTC)
        self._stopping = threading.Event()
        self._stopped_before: dict[str, set[str]] = {}
        self._dead_since: dict[str, dict[str, float]] = {}

    def start(self) -> None:
        """Looks once before it returns, so that no request sees a dead cluster called complete."""
        self._look_for_stopped()
        for look, seconds in ((self._look_for_stopped, _STOPPED_SECONDS), (self._look_at_health, self._health_seconds)):
            threading.Thread(target=self._repeat, args=(look, seconds), name="watcher", daemon=True).start()

    def stop(self) -> None:
        self._stopping.set()

    def _repeat(self, look: Callable[[], float], seconds: float) -> None:
        worked = 0.0
        while not self._stopping.wait(max(seconds, _REST_PER_SECOND_OF_WORK * worked)):
            try:
                worked = look()
            except StorageError as error:
                log.warning("Cannot read the clusters to watch: %s", error)
            except Exception:
                log.exception("Cannot read the clusters to watch")

    def _pages(self, drivers: Collection[str]) -> Iterator[list[Target]]:
        """Of the clusters that no operation is looking at."""
        after = ""
        while drivers and not self._stopping.is_set():
            with self._parts.database.read() as tx:
                clusters = tx.clusters.of_drivers(drivers, after)
                own = (item for item in clusters if self._parts.replica.watches(item.uuid, item.host))
                idle = [item for item in own if item.status.settled or item.status in health.FAILED_CHANGES]
                targets = self._parts.targets(tx, idle) if idle else []
            if not clusters:
                return
            yield targets
            after = clusters[-1].uuid

    def _look_for_stopped(self) -> float:
        for page in self._pages(self._restarting):
            for target in page:
                _guarded(self._restart_if_stopped, target)
        return 0

    def _look_at_health(self) -> float:
        """Returns the processor's time that it took."""
        began, in_helpers = time.thread_time(), 0.0
        with ThreadPoolExecutor(8, "health") as pool:
            for page in self._pages(self._parts.drivers.enabled.keys()):
                in_helpers += sum(pool.map(lambda target: _guarded(self._examine, target), page))
            with self._parts.database.read() as tx:
                federations = [
                    item
                    for item in tx.federations.all()
                    if self._parts.replica.watches(item.uuid, tx.clusters.host_of(item.hostcluster_id))
                    and not tx.operations.unfinished(item.uuid)
                ]
            list(pool.map(self._keep_inventory, federations))
        return time.thread_time() - began + in_helpers

    def _keep_inventory(self, federation: Federation) -> None:
        try:
            inventory.write(self._parts, federation)
        except MoorageError as error:
            log.debug("The inventory of the federation %s is out of date: %s", federation.name, error)

    def _restart_if_stopped(self, target: Target) -> None:
        cluster = target.cluster
        stopped_before = self._stopped_before.pop(cluster.uuid, None)
        if cluster.status.failed and (failures := self._failed_restarts(cluster)):
            pause: timedelta = _FIRST_RETRY * 2 ** min(len(failures) - 1, _MOST_DOUBLINGS)
            if failures[0] < self._started_at or datetime.now(UTC) > failures[0] + pause:
                self._submit(cluster, Action.RESTART, "Found machines stopped")
            return
        seen = self._parts.drivers.get(cluster.driver).observe(target)
        stopped = {machine.name for machine in seen.machines if not machine.running}
        if chosen := health.to_heal(cluster, stopped, stopped):
            # A host that is shutting down stops its nodes one by one, so a second look must agree.
            self._stopped_before[cluster.uuid] = stopped
            if stopped == stopped_before:
                self._heal(cluster, chosen)
        elif stopped or not seen.infrastructure_ready:
            self._submit(cluster, Action.RESTART, "Found machines stopped")

    def _failed_restarts(self, cluster: Cluster) -> list[datetime]:
        """When the latest unbroken run of them ended, newest first."""
        with self._parts.database.read() as tx:
            newest = tx.operations.newest(cluster.uuid, 100)
        changes = (item for item in newest if item.action not in WITHOUT_STATUS)
        failures = takewhile(lambda item: (item.action, item.state) == (Action.RESTART, State.FAILED), changes)
        return [item.finished_at for item in failures if item.finished_at]

    def _examine(self, target: Target) -> None:
        cluster, driver = target.cluster, self._parts.drivers.get(target.cluster.driver)
        dead_since = self._dead_since.pop(cluster.uuid, {})
        after, seen, kube = found = checkup.look(self._parts, target)
        self._store(cluster, after)
        if seen is None or found.unreachable or Capability.CONTROLLERS in driver.capabilities:
            return
        now, nodes = time.monotonic(), kube.nodes if kube else None
        dead = {
            item.name: dead_since.get(item.name, now) for item in seen.machines if not selection.is_healthy(item, nodes)
        }
        if dead:
            self._dead_since[cluster.uuid] = dead
            overdue = [name for name, since in dead.items() if now - since >= self._heal_after]
            if chosen := health.to_heal(after, dead, overdue):
                self._heal(cluster, chosen)
        elif cluster.status.settled:
            self._renew_if_due(cluster, seen)

    def _store(self, cluster: Cluster, after: Cluster) -> None:
        if after != cluster:
            with self._parts.database.write() as tx:
                if tx.clusters.get(cluster.uuid) == cluster:
                    tx.clusters.save(cluster, after, only_observed=True)

    def _renew_if_due(self, cluster: Cluster, seen: Observation) -> None:
        due = datetime.now(UTC) - _RENEW_AFTER * self._parts.certificate_lifetime
        if old := [item for item in seen.machines if item.certified_at and item.certified_at < due]:
            names = [machine.name for machine in old]
            groups = {cluster.group(machine.nodegroup).uuid for machine in old}
            summary = f"Found certificates near their end on {', '.join(names)}"
            self._submit(cluster, Action.RENEW_CERTIFICATES, summary, groups, {"replace": names})

    def _heal(self, cluster: Cluster, chosen: dict[str, tuple[str, ...]]) -> None:
        names = ", ".join(name for names in chosen.values() for name in names)
        self._submit(cluster, Action.HEAL, f"Found dead nodes to replace: {names}", chosen, doomed=chosen)

    def _submit(
        self,
        cluster: Cluster,
        action: Action,
        summary: str,
        groups: Collection[str] = (),
        parameters: dict[str, object] | None = None,
        doomed: dict[str, tuple[str, ...]] | None = None,
    ) -> None:
        """Unless the cluster has been changed since it was looked at."""
        with self._parts.database.write() as tx:
            wanted = current = tx.clusters.get(cluster.uuid)
            if not (wanted and current and current.updated_at == cluster.updated_at):
                return
            for uuid, names in (doomed or {}).items():
                wanted = wanted.with_group(replace(wanted.group(uuid), nodes_to_remove=names))
            intake.submit(
                *(tx, self._parts.queue, current, action, None, summary),
                wanted=wanted,
                groups=map(current.group, groups),
                parameters=parameters,
            )


def _guarded(look: Callable[[Target], None], target: Target) -> float:
    began = time.thread_time()
    try:
        look(target)
    except Exception:
        log.exception("Cannot watch the cluster %s", target.cluster.name)
    return time.thread_time() - began
