"""One fresh look at a cluster's health."""

from typing import NamedTuple

from moorage.drivers.contract import Target
from moorage.kube import inspection
from moorage.model.cluster import Cluster
from moorage.model.errors import MoorageError, StorageError
from moorage.model.observation import KubeView, Observation
from moorage.operations import dependencies
from moorage.operations.dependencies import Dependencies
from moorage.reconcile import health


class Checkup(NamedTuple):
    cluster: Cluster
    """With what was seen."""
    seen: Observation | None = None
    """None if the driver could not say, or another host must."""
    kube: KubeView | None = None

    @property
    def unreachable(self) -> str | None:
        reasons = self.cluster.health_status_reason
        return reasons.get("driver") or (None if reasons.get("api", "ok") == "ok" else f"its API: {reasons['api']}")


def look(own: Dependencies, target: Target) -> Checkup:
    cluster = target.cluster
    if not own.replica.can_reach(cluster.host):
        return Checkup(cluster)
    try:
        seen = own.drivers.get(cluster.driver).observe(target)
    except StorageError:
        raise
    except MoorageError as error:
        return Checkup(health.unknown(cluster, str(error)))
    kube = None
    if seen.has_kubernetes and seen.api_address and seen.infrastructure_ready:
        kube = inspection.glance(dependencies.access(target, seen.api_address))
    return Checkup(health.observed(cluster, seen, kube), seen, kube)
