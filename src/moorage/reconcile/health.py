"""What an observation makes of a cluster's record: its nodes, its health, and which nodes to replace."""

from collections.abc import Collection, Mapping
from dataclasses import replace

from moorage.model import labels, versions
from moorage.model.cluster import Cluster, Node, NodeGroup
from moorage.model.observation import KubeView, Machine, NodeView, Observation
from moorage.model.status import Status
from moorage.reconcile import selection

HEALING_LABEL = "auto_healing_enabled"
FAILED_CHANGES = (Status.UPDATE_FAILED, Status.ROLLBACK_FAILED)


def with_observation(cluster: Cluster, observed: Observation, kube: KubeView | None) -> Cluster:
    """The reasons have Magnum's keys: `api`, and `NODE.Ready` for each node."""
    nodes = kube.nodes if kube else None
    groups = tuple(_observed_group(group, observed, nodes) for group in cluster.nodegroups)
    facts = {name: getattr(observed, name) for name in ("api_address", "stack_id", "coe_version", "container_version")}
    cluster = replace(
        cluster, nodegroups=groups, discovery_url=observed.discovery_url or cluster.discovery_url, **facts
    )

    states = {node.name: node.state for group in groups for node in group.nodes}
    api = (
        (kube and kube.api_error) or observed.fault or (None if observed.infrastructure_ready else "it is not running")
    )
    if not (api or observed.has_kubernetes) and observed.waiting_for:
        api = f"waiting for {observed.waiting_for}"
    if cluster.status is Status.CREATE_IN_PROGRESS and (api or not states or set(states.values()) != {"ready"}):
        return cluster
    missing = {
        f"{group.name}.nodes": f"{len(group.nodes)} of {group.node_count}"
        for group in groups
        if len(group.nodes) < group.node_count and not group.status.busy
    }
    ready = {f"{name}.Ready": str(state not in ("joining", "unhealthy")) for name, state in states.items()}
    is_healthy = not (api or missing or "unhealthy" in states.values())
    snapshots = {"snapshot": cluster.snapshot_problem} if cluster.snapshot_problem else {}
    return replace(
        cluster,
        health_status="HEALTHY" if is_healthy and not snapshots else "UNHEALTHY",
        health_status_reason={"api": api or "ok", **missing, **snapshots, **({} if kube and kube.api_error else ready)},
    )


def stopped(cluster: Cluster) -> Cluster:
    """Magnum has no word for it, so its clients see UNKNOWN, and this reason."""
    groups = tuple(replace(group, nodes=(), node_addresses=(), certified_at=None) for group in cluster.nodegroups)
    return replace(cluster, nodegroups=groups, health_status="UNKNOWN", health_status_reason={"api": "stopped"})


def as_recorded(cluster: Cluster) -> Observation:
    """What another host last saw of it."""
    machines = tuple(
        Machine(
            name=node.name,
            nodegroup=group.name,
            running=node.state != "unhealthy",
            revision="" if node.state in ("old", "draining") else group.revision,
            version=node.version,
            address=node.address,
        )
        for group in cluster.nodegroups
        for node in group.nodes
    )
    return Observation(exists=True, infrastructure_ready=True, machines=machines, coe_version=cluster.coe_version)


def unknown(cluster: Cluster, cause: str) -> Cluster:
    return replace(cluster, health_status="UNKNOWN", health_status_reason={"driver": cause})


def to_heal(
    cluster: Cluster, dead: Collection[str], overdue: Collection[str], spare: Mapping[str, int] | None = None
) -> dict[str, tuple[str, ...]]:
    """By a group's UUID, the machines to replace. `overdue` are those of the dead that have had time to come back.

    When most look dead, the fault is likelier in the network or in us, and new machines would fare no better.
    One that no `spare` machine could follow is kept, since it may yet come back.
    """
    if not cluster.status.settled or 2 * len(dead) > sum(len(group.nodes) for group in cluster.nodegroups):
        return {}
    if 2 * sum(node.name in dead for node in cluster.masters.nodes) >= len(cluster.masters.nodes):
        return {}
    chosen = {
        group.uuid: tuple(node.name for node in group.nodes if node.name in overdue)[: (spare or {}).get(group.name)]
        for group in cluster.nodegroups
        if labels.is_on({**cluster.labels, **group.labels}, HEALING_LABEL)
    }
    return {uuid: names for uuid, names in chosen.items() if names}


def _observed_group(group: NodeGroup, observed: Observation, nodes: Mapping[str, NodeView] | None) -> NodeGroup:
    members = selection.members_of(group, observed.machines)
    # A count that was asked for a moment ago has not reached the autoscaler's objects yet.
    count = group.node_count if group.status.busy else observed.node_counts.get(group.name, group.node_count)
    return replace(
        group,
        node_count=count,
        nodes=tuple(_node(group, machine, nodes) for machine in members),
        node_addresses=tuple(machine.address for machine in members if machine.address),
        stack_id=group.stack_id if group.is_inherited else observed.stack_id,
        certified_at=min((machine.certified_at for machine in members if machine.certified_at), default=None),
        version=versions.oldest(machine.version for machine in members) or group.wanted_version,
    )


def _node(group: NodeGroup, machine: Machine, nodes: Mapping[str, NodeView] | None) -> Node:
    view, is_old = (nodes or {}).get(machine.name), machine.revision != group.revision
    node = Node(machine.name, "old" if is_old else "ready", machine.version, machine.address, bool(machine.fault))
    if view and view.leaving:
        return node._replace(state="draining")
    if selection.is_healthy(machine, nodes):
        return node
    was_up = any(item.name == machine.name and item.state != "joining" for item in group.nodes)
    return node._replace(state="joining" if group.status.busy and not (was_up or machine.fault) else "unhealthy")
