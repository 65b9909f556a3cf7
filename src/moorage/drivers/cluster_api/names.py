"""What a cluster's objects are called. Names come from UUIDs, since a cluster can be renamed."""

import hashlib
import json
import re
from collections.abc import Mapping
from typing import Any

from moorage.model.cluster import Cluster, NodeGroup

CORE = "cluster.x-k8s.io"
BOOTSTRAP = f"bootstrap.{CORE}"
CONTROL_PLANE = f"controlplane.{CORE}"
INFRASTRUCTURE = f"infrastructure.{CORE}"
CLUSTER_NAME = f"{CORE}/cluster-name"
CLUSTER_LABEL = "moorage/cluster"
GROUP_LABEL = "moorage/nodegroup"
# Keys of a server's metadata, which alone stays as it was made: Cluster API updates old machines' labels in place.
REVISION = "moorage-revision"
MODEL = "moorage-template"


def namespace(cluster: Cluster) -> str:
    if cluster.provenance:
        return cluster.provenance.namespace
    project = cluster.project_id
    return f"moorage-{project if re.fullmatch('[a-z0-9]{1,55}', project) else digest(project, 32)}"


def of_cluster(cluster: Cluster) -> str:
    return cluster.provenance.name if cluster.provenance else _own(cluster)


def prefix_of_groups(cluster: Cluster) -> str:
    return f"{_own(cluster)}-"


def of_group(cluster: Cluster, group: NodeGroup) -> str:
    """At most 45 characters, so that its machines' names fit a host name."""
    words = re.sub("[^a-z0-9]+", "-", group.name.lower())[:20].strip("-") or "group"
    return f"{prefix_of_groups(cluster)}{words}-{group.uuid[-6:]}"


def of_cloud_secret(cluster: Cluster) -> str:
    return f"{of_cluster(cluster)}-cloud"


def of_own_network(cluster: Cluster) -> str:
    """As the provider names the network that it makes."""
    return f"k8s-clusterapi-cluster-{namespace(cluster)}-{of_cluster(cluster)}"


def owner_kind(group: NodeGroup) -> str:
    return "KubeadmControlPlane" if group.is_master else "MachineDeployment"


def labels(cluster: Cluster, group: NodeGroup | None = None) -> dict[str, str]:
    own = {GROUP_LABEL: group.uuid} if group else {}
    return {CLUSTER_NAME: of_cluster(cluster), CLUSTER_LABEL: cluster.uuid, **own}


def new_object(
    api_version: str,
    kind: str,
    name: str,
    cluster: Cluster,
    group: NodeGroup | None = None,
    *,
    annotations: Mapping[str, str] | None = None,
    **body: Any,
) -> dict[str, Any]:
    metadata = {"name": name, "namespace": namespace(cluster), "labels": labels(cluster, group)}
    item = {"apiVersion": api_version, "kind": kind, "metadata": {**metadata, "annotations": annotations}, **body}
    return dict(_without_blanks(item))


def reference(api_group: str, kind: str, name: str) -> dict[str, str]:
    return {"apiGroup": api_group, "kind": kind, "name": name}


def digest(value: object, length: int = 10) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:length]


def _own(cluster: Cluster) -> str:
    return f"kube-{cluster.uuid.replace('-', '')[-12:]}"


def _without_blanks(value: Any) -> Any:
    """v1beta2 refuses empty lists and maps."""
    if isinstance(value, Mapping):
        pairs = ((key, _without_blanks(item)) for key, item in value.items())
        return {key: item for key, item in pairs if item not in (None, [], {})}
    return [_without_blanks(item) for item in value] if isinstance(value, list) else value
