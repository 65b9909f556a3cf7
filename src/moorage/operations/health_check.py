"""Asks the driver and the cluster's own API about its health."""

from typing import NamedTuple

from moorage.drivers.contract import Target
from moorage.kube import inspection
from moorage.kube.connection import Access
from moorage.model.cluster import Cluster
from moorage.model.errors import MoorageError, StorageError
from moorage.model.observation import KubeView, Observation
from moorage.operations.dependencies import Dependencies
from moorage.reconcile import health


class HealthCheck(NamedTuple):
    cluster: Cluster
    """With what was observed."""
    observed: Observation | None = None
    """None if the driver could not say, or another host must."""
    kube: KubeView | None = None

    @property
    def unreachable(self) -> str | None:
        reasons = self.cluster.health_status_reason
        return reasons.get("driver") or (None if reasons.get("api", "ok") == "ok" else f"its API: {reasons['api']}")


def check_health(deps: Dependencies, target: Target) -> HealthCheck:
    cluster = target.cluster
    if not deps.replica.can_reach(cluster.host) or (cluster.stopped_at and cluster.status.settled):
        return HealthCheck(cluster)
    try:
        observed = deps.drivers.get(cluster.driver).observe(target)
    except StorageError:
        raise
    except MoorageError as error:
        return HealthCheck(health.unknown(cluster, str(error)))
    kube = None
    if observed.has_kubernetes and observed.api_address and observed.infrastructure_ready:
        kube = inspection.probe(Access.to(target, observed.api_address))
    return HealthCheck(health.with_observation(cluster, observed, kube), observed, kube)
