"""The labels that shape a node, so that a change to one replaces it."""

import hashlib
import json
from dataclasses import replace

from moorage.model.cluster import Cluster, NodeGroup

OIDC = ("issuer_url", "client_id", "username_claim", "username_prefix", "groups_claim", "groups_prefix")
OF_MASTERS = (
    *("kubeapi_options", "kubecontroller_options", "kubescheduler_options", "admission_control_list"),
    *(f"oidc_{name}" for name in OIDC),
)
OF_NODES = ("kubelet_options", "kubeproxy_options")
REGISTRIES = ("insecure_registries", "registry_mirrors")
MOUNTS, PORTS = "local_mounts", "local_ports"
# A node group's own labels have no say in these.
_OF_THE_CLUSTER = (*REGISTRIES, MOUNTS)
LABELS = frozenset((*OF_MASTERS, *OF_NODES, *_OF_THE_CLUSTER))
_TEMPLATES_PART = 10


def of(cluster: Cluster, group: NodeGroup) -> dict[str, str]:
    own = {key: group.labels.get(key, "") for key in (*OF_NODES, *OF_MASTERS * group.is_master)}
    found = own | {key: cluster.labels.get(key, "") for key in _OF_THE_CLUSTER}
    return {key: value for key, value in found.items() if value.strip()}


def in_effect(cluster: Cluster, group: NodeGroup) -> dict[str, str]:
    """The labels for a new node. The first release ignored them, so its groups take them only once one changes."""
    return of(cluster, group) if own_part(group.shape) else {}


def shaped(cluster: Cluster, group: NodeGroup) -> NodeGroup:
    """A group's shape is its template's digest, followed by one of these labels if it has any."""
    labels = of(cluster, group)
    digest = hashlib.sha256(json.dumps(labels, sort_keys=True).encode()).hexdigest()[:8] if labels else ""
    return replace(group, shape=group.shape[:_TEMPLATES_PART] + digest)


def own_part(shape: str) -> str:
    return shape[_TEMPLATES_PART:]


def changed(before: Cluster, after: Cluster) -> dict[str, set[str]]:
    """By UUID, the groups that a request reshapes, each with the labels that do."""
    found = {}
    for group in (item for item in before.nodegroups if not item.status.deleting):
        if pairs := of(before, group).items() ^ of(after, after.group(group.uuid)).items():
            found[group.uuid] = {key for key, _ in pairs}
    return found
