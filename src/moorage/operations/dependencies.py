"""What operations and use cases both work with."""

from collections.abc import Callable
from dataclasses import dataclass
from datetime import timedelta
from functools import cache
from pathlib import Path
from typing import NamedTuple

from moorage.drivers.contract import Target
from moorage.drivers.registry import Registry
from moorage.model.cluster import Cluster
from moorage.model.credentials import Keyring
from moorage.model.errors import NotFoundError
from moorage.model.observation import Observation
from moorage.operations.chart_work import ChartWork
from moorage.operations.queue import Queue
from moorage.operations.replica import Replica
from moorage.pki.sealing import Sealer
from moorage.reconcile import health
from moorage.store.database import Database, Transaction
from moorage.store.driver_state import StoredState
from moorage.store.snapshot_files import SnapshotFiles


class Autoscalers(NamedTuple):
    port: int
    image: str
    idle_seconds: int


@dataclass(frozen=True, kw_only=True)
class Dependencies:
    database: Database
    drivers: Registry
    queue: Queue
    replica: Replica
    sealer: Sealer
    uploads: Path
    charts: ChartWork
    snapshot_files: SnapshotFiles
    autoscalers: Autoscalers
    certificate_lifetime: timedelta = timedelta(days=365)

    def target(self, tx: Transaction, cluster: Cluster) -> Target:
        return self.targets(tx, [cluster])[0]

    def read_target(self, cluster: Cluster) -> Target:
        """With the cluster as it is given, which may be a spec that is not stored yet."""
        with self.database.read() as tx:
            return self.target(tx, cluster)

    def targets(self, tx: Transaction, clusters: list[Cluster]) -> list[Target]:
        templates = tx.templates.by_uuid({group.template_id for item in clusters for group in item.nodegroups})
        return [
            Target(
                cluster=cluster,
                templates=templates,
                keyring=self._keyring_of(cluster),
                certificate_lifetime=self.certificate_lifetime,
                state=StoredState(lambda: (self.database, self.sealer), cluster.driver, cluster.uuid),
            )
            for cluster in clusters
        ]

    def observe(self, target: Target) -> Observation:
        """For a request, which may have come to a replica that cannot see the cluster's machines."""
        if self.replica.can_reach(target.cluster.host):
            return self.drivers.get(target.cluster.driver).observe(target)
        return health.as_recorded(target.cluster)

    def _keyring_of(self, cluster: Cluster) -> Callable[[], Keyring]:
        @cache
        def keyring() -> Keyring:
            with self.database.read() as tx:
                found = tx.keys.get(cluster.uuid, self.sealer)
            if not found.generations:
                raise NotFoundError(f"The cluster {cluster.name} has just been deleted")
            return found

        return keyring
