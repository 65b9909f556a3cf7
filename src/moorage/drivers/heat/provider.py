"""What Kubernetes on Heat gets of its cloud: the cloud controller, the CSI drivers, and the add-ons beside them.

Whether a cluster has these is settled as it is made, since its kubelets wait for the controller. A tag records it.
"""

from dataclasses import replace

from moorage.drivers.contract import Cluster, InvalidError, Target
from moorage.drivers.heat.settings import HeatSettings
from moorage.drivers.heat.stacks import Stack
from moorage.drivers.openstack import addons, balancers
from moorage.drivers.openstack.cloud_config import CloudFacts
from moorage.drivers.openstack.connections import Connection, public_identity
from moorage.drivers.openstack.lookups import Lookups
from moorage.model.cluster import MASTER_ROLE
from moorage.model.labels import Labels, flag
from moorage.model.node_settings import ROLE_LABEL
from moorage.nodes.description import CONTROL_PLANE

LABEL, TAG = "cloud_provider_enabled", "cloud_provider"
# Moorage gives a master the usual label only once the add-ons run. It registers with the other.
VALUES = {
    "cloud-controller": {
        "nodeSelector." + key.replace(".", "\\."): value
        for key, value in ((CONTROL_PLANE, "null"), (ROLE_LABEL, MASTER_ROLE))
    }
}


def is_enabled(cluster: Cluster, root: Stack | None, settings: HeatSettings) -> bool:
    """`root` is None for a cluster that is not made yet."""
    if root:
        return TAG in root.facts
    # Only an image for Kubernetes has a version.
    return bool(cluster.masters.wanted_version) and flag(cluster.labels, LABEL, default=settings.cloud_provider)


def check(labels: Labels) -> None:
    for key in (LABEL, *addons.SWITCHES, "octavia_lb_healthcheck"):
        flag(labels, key, default=False)
    balancers.algorithm(labels)


def check_change(cluster: Cluster, root: Stack) -> None:
    """A cluster that was made without one may carry the label from the days when it had no effect."""
    if TAG in root.facts and not flag(cluster.labels, LABEL, default=True):
        raise InvalidError(f"The nodes of {cluster.name} need its cloud controller, so {LABEL} must stay true")


def facts(connection: Connection, cloud: Lookups, labels: Labels, external_network: str) -> CloudFacts:
    return CloudFacts(
        auth_url=public_identity(connection),
        external_network_id=cloud.external_network(external_network).id,
        offer=cloud.offer.for_labels(connection, labels),
        wanted_provider=labels.get("octavia_provider") or None,
        algorithm=balancers.algorithm(labels),
        monitors=flag(labels, "octavia_lb_healthcheck", default=True),
    )


def with_defaults(target: Target) -> Target:
    labels = {"metrics_server_enabled": "true", **target.cluster.labels}
    return replace(target, cluster=replace(target.cluster, labels=labels))
