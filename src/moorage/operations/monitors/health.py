"""Records each cluster's health, and has dead nodes replaced and old certificates renewed."""

import logging
import time
from collections.abc import Collection
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from datetime import UTC, datetime
from functools import partial

from moorage.drivers.contract import Capability, Target
from moorage.model.cluster import Cluster
from moorage.model.errors import MoorageError
from moorage.model.federation import Federation
from moorage.model.observation import Observation
from moorage.model.schedule import RENEW_AFTER, RENEW_BY
from moorage.operations import inventory, snapshots
from moorage.operations.dependencies import Dependencies
from moorage.operations.health_check import check_health
from moorage.operations.kinds import heal, renew_certificates
from moorage.operations.monitors.monitor import Monitor
from moorage.reconcile import health, selection
from moorage.util.retry import Backoff

log = logging.getLogger(__name__)
_AT_ONCE = 8
_RENEWAL_RETRY = Backoff(first=60, longest=6 * 3600)


class HealthMonitor(Monitor):
    def __init__(self, deps: Dependencies, seconds: float, *, heal_after_seconds: float) -> None:
        super().__init__(deps, seconds)
        self._heal_after = heal_after_seconds
        self._dead_since: dict[str, dict[str, float]] = {}

    def check(self) -> None:
        with ThreadPoolExecutor(_AT_ONCE, "health") as pool:
            for page in self.idle_clusters(self.deps.drivers.enabled.keys()):
                list(pool.map(partial(self.guarded, self._check_cluster), page))
            with self.deps.database.read() as tx:
                federations = [
                    item
                    for item in tx.federations.all()
                    if self.deps.replica.watches(item.uuid, tx.clusters.host_of(item.hostcluster_id))
                    and not tx.operations.unfinished(item.uuid)
                ]
            list(pool.map(self._sync_inventory, federations))

    def _sync_inventory(self, federation: Federation) -> None:
        try:
            inventory.write(self.deps, federation)
        except MoorageError as error:
            log.debug("The inventory of the federation %s is out of date: %s", federation.name, error)

    def _check_cluster(self, target: Target) -> None:
        cluster, driver = target.cluster, self.deps.drivers.get(target.cluster.driver)
        dead_since = self._dead_since.pop(cluster.uuid, {})
        snapshots.take_over(self.deps, target)
        after, observed, kube = result = check_health(self.deps, target)
        if after != cluster:
            with self.deps.database.write(cluster.uuid, durable=False) as tx:
                if tx.clusters.get(cluster.uuid) == cluster:
                    tx.clusters.save(cluster, after, only_observed=True)
        if observed is None or result.unreachable or Capability.CONTROLLERS in driver.capabilities:
            return
        now, nodes = time.monotonic(), kube.nodes if kube else None
        dead = {
            item.name: dead_since.get(item.name, now)
            for item in observed.machines
            if not selection.is_healthy(item, nodes)
        }
        if dead:
            self._dead_since[cluster.uuid] = dead
        overdue = [name for name, since in dead.items() if now - since >= self._heal_after]
        if chosen := health.to_heal(after, dead, overdue, observed.spare_machines):
            self.submit(cluster, partial(heal.request, chosen))
        elif len(overdue) == len(dead) or cluster.status.failed:  # Or else a node may only be rebooting.
            self._renew_if_due(cluster, observed, dead)

    def _renew_if_due(self, cluster: Cluster, observed: Observation, dead: Collection[str]) -> None:
        now, lifetime = datetime.now(UTC), self.deps.certificate_lifetime
        request = renew_certificates.request(
            cluster, observed.machines, dead, issued_before=now - RENEW_AFTER * lifetime
        )
        if not request or self.seconds_until_retry(cluster, renew_certificates.RenewCertificates, _RENEWAL_RETRY):
            return
        with self.deps.database.read() as tx:
            schedule = tx.schedules.get(cluster.uuid)
        oldest = min(item.certified_at for item in observed.machines if item.certified_at)
        if schedule.renewal_time(oldest, lifetime, now) <= now:
            window = {"in_window": True, "window_matters_until": oldest + RENEW_BY * lifetime}
            kind = request.kind.replacing(**window) if schedule.maintenance_window else request.kind
            self.submit(cluster, lambda _: replace(request, kind=kind))
