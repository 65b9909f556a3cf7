"""Turns a cluster and a request into its new spec, or refuses the request."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from datetime import datetime
from typing import Any

from moorage.model import labels, node_settings, shaping, versions
from moorage.model.cluster import MASTER_ROLE, Cluster, NodeGroup, NodeGroupRequest
from moorage.model.errors import ConflictError, InvalidError
from moorage.model.new_cluster import check_masters
from moorage.model.observation import Machine
from moorage.model.status import Status
from moorage.model.template import Template, shape

Fields = Mapping[str, Any]
HEALTH_FIELDS = frozenset({"health_status", "health_status_reason"})


def check_alive(cluster: Cluster) -> None:
    if cluster.status is Status.CREATE_FAILED or cluster.status.deleting:
        raise InvalidError(f"The cluster {cluster.name} is {cluster.status}, so it can only be deleted")


def check_changeable(cluster: Cluster) -> None:
    check_alive(cluster)
    check_not_stopped(cluster)


def check_not_stopped(cluster: Cluster) -> None:
    if cluster.stopped_at:
        raise InvalidError(f"The cluster {cluster.name} is stopped; first run: moorage cluster start {cluster.name}")


def add_group(
    cluster: Cluster, request: NodeGroupRequest, template: Template, version: str | None, *, uuid: str, now: datetime
) -> Cluster:
    """`template` is the cluster's, and `version` that of the group's image."""
    if request.role == MASTER_ROLE:
        raise InvalidError(f"A cluster has one group of masters; to get more, resize {cluster.masters.name}")
    if any(group.name == request.name for group in cluster.nodegroups):
        raise ConflictError(f"The cluster {cluster.name} already has a node group named {request.name!r}")
    kubelets, control_plane = versions.parse(version), versions.parse(cluster.masters.version or template.coe_version)
    if kubelets and control_plane and template.coe == "kubernetes":
        versions.check_kubelets(request.name, kubelets, control_plane)
    image_id = request.image_id or template.image_id
    inherited = cluster.labels if request.labels is None or request.merge_labels else {}
    group = NodeGroup(
        uuid=uuid,
        cluster_id=cluster.uuid,
        project_id=cluster.project_id,
        name=request.name,
        role=request.role,
        node_count=request.node_count,
        min_node_count=request.min_node_count,
        max_node_count=request.max_node_count,
        template_id=template.uuid,
        image_id=image_id,
        wanted_version=version,
        shape=shape(template, image_id),
        key_stage=cluster.default_workers.key_stage,
        flavor_id=request.flavor_id or cluster.flavor_id,
        docker_volume_size=request.docker_volume_size,
        labels={**inherited, **(request.labels or {})},
        node_labels=request.node_labels,
        node_taints=request.node_taints,
        is_default=False,
        status=Status.CREATE_IN_PROGRESS,
        created_at=now,
    )
    _check_group(group)
    if problem := _outside_bounds(group, group.node_count):
        raise ConflictError(problem)
    return replace(cluster, nodegroups=(*cluster.nodegroups, shaping.shaped(cluster, group)))


def edit_group(cluster: Cluster, group: NodeGroup, fields: Fields) -> Cluster:
    """New bounds that exclude the present count move the count."""
    group = replace(group, **fields)
    _check_group(group)
    count = max(group.node_count, group.min_node_count)
    return resize(cluster, group, min(count, group.max_node_count or count))


def check_removable(group: NodeGroup) -> None:
    if group.is_default:
        advice = "" if group.is_master else "; resize it to 0 instead"
        raise InvalidError(f"The node group {group.name} is a default one, and cannot be deleted{advice}")


def resize(cluster: Cluster, group: NodeGroup, count: int, nodes_to_remove: Sequence[str] = ()) -> Cluster:
    if group.status.deleting:
        raise InvalidError(f"The node group {group.name} is {group.status}, so it can only be deleted")
    if problem := _outside_bounds(group, count):
        raise InvalidError(problem)
    if group.is_master:
        check_masters(count, balanced=cluster.master_lb_enabled)
    earlier = group.nodes_to_remove
    if group.status.failed:
        # A new request takes back the names of the failed one, and replaces the machines that it failed on.
        earlier = tuple(node.name for node in group.nodes if node.has_fault)
        earlier = () if group.is_master and 2 * len(earlier) >= len(group.nodes) else earlier
    named = tuple(dict.fromkeys((*earlier, *nodes_to_remove)))
    return cluster.with_group(replace(group, node_count=count, nodes_to_remove=named))


def machine_names(group: NodeGroup, machines: Sequence[Machine], references: Sequence[str]) -> list[str]:
    """Each reference is a node's name, address or server id. To skip an unknown one would remove some other node."""
    members = [machine for machine in machines if machine.nodegroup == group.name]
    known = {key: machine.name for machine in members for key in (machine.name, machine.address, machine.server_id)}
    for reference in references:
        if reference not in known:
            names = ", ".join(machine.name for machine in members[:20]) or "none"
            raise InvalidError(f"The node group {group.name} has no node {reference!r}; its nodes are {names}")
    return [known[reference] for reference in references]


def edit_cluster(cluster: Cluster, fields: Fields) -> Cluster:
    """`node_count` is that of the default workers."""
    changed = replace(cluster, **{name: fields[name] for name in fields.keys() & {"name", "labels", *HEALTH_FIELDS}})
    if changed.labels != cluster.labels:
        labels.whole_number(changed.labels, "boot_volume_size")
        for group in cluster.nodegroups:
            if group.is_default and group.labels == cluster.labels:
                changed = changed.with_group(replace(group, labels=changed.labels))
        fewest = labels.whole_number(changed.labels, "min_node_count")
        if fewest != labels.whole_number(cluster.labels, "min_node_count"):
            changed = edit_group(changed, changed.default_workers, {"min_node_count": fewest})
    for name, group in (("node_count", changed.default_workers), ("master_count", changed.masters)):
        if name in fields:
            changed = resize(changed, group, fields[name])
    return changed


def check_consistent(cluster: Cluster) -> None:
    """For a spec that lacks an edit on which later ones may have relied."""
    for group in cluster.nodegroups:
        _check_group(group)
        if problem := _outside_bounds(group, group.node_count):
            raise ConflictError(problem)


def _check_group(group: NodeGroup) -> None:
    if group.max_node_count and group.min_node_count > group.max_node_count:
        raise ConflictError(
            f"The min_node_count {group.min_node_count} is above the max_node_count {group.max_node_count}"
        )
    if group.is_master and (group.node_labels or group.node_taints):
        raise ConflictError("Masters take no node_labels or node_taints")
    node_settings.check(group.node_labels, group.node_taints)
    labels.whole_number(group.labels, "boot_volume_size")


def _outside_bounds(group: NodeGroup, count: int) -> str | None:
    if count < group.min_node_count:
        return f"The node_count {count} is below the min_node_count of {group.name}, {group.min_node_count}"
    if group.max_node_count and count > group.max_node_count:
        return f"The node_count {count} is above the max_node_count of {group.name}, {group.max_node_count}"
    return None
