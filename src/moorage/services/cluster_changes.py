"""Patching and resizing a cluster, and rotating its credential."""

from collections.abc import Callable, Sequence
from dataclasses import replace

from moorage.drivers.contract import Capability
from moorage.model import changes
from moorage.model.changes import Fields
from moorage.model.cluster import Cluster, NodeGroup
from moorage.model.errors import InvalidError
from moorage.model.identity import Caller
from moorage.model.observation import Observation
from moorage.model.operation import Action, Operation
from moorage.services import changing, credentials
from moorage.services.changing import Wish
from moorage.services.context import Context
from moorage.store.database import Transaction


def update_cluster(
    context: Context, caller: Caller, reference: str, edit: Callable[[Cluster], Fields], *, rollback: bool
) -> tuple[Operation | None, Cluster]:
    """`edit` gives the fields to set, from the record as it stands. A report of health alone needs no operation."""
    cluster = changing.find(context, caller, reference, "cluster:update", "cluster:update_all_projects")
    names = edit(cluster).keys()
    if names & changes.HEALTH_FIELDS:
        context.policy.require(caller, "cluster:update_health_status")
    if names <= changes.HEALTH_FIELDS:
        with context.database.write() as tx:
            cluster = context.find_again(tx, cluster)
            tx.clusters.save(cluster, changes.edit_cluster(cluster, edit(cluster)))
        return None, cluster

    has_controllers = Capability.CONTROLLERS in context.drivers.get(cluster.driver).capabilities
    if "node_count" in names:
        _check_not_autoscaled(context, cluster, cluster.default_workers, edit(cluster)["node_count"])

    def decide(cluster: Cluster) -> Wish:
        fields = edit(cluster)
        wanted = changes.edit_cluster(cluster, fields)
        groups = [
            group.uuid
            for name, group in (("master_count", wanted.masters), ("node_count", wanted.default_workers))
            if name in fields
            or group.node_count != cluster.group(group.uuid).node_count
            or (has_controllers and group.labels != cluster.group(group.uuid).labels)
        ]
        return Wish(
            wanted=wanted,
            summary=f"Accepted a change of {', '.join(sorted(fields))}",
            groups=tuple(groups),
            parameters={"undo": changes.differences(cluster, wanted)} if rollback else {},
        )

    return changing.accept(context, caller, cluster, Action.UPDATE, decide)


def resize_cluster(
    context: Context, caller: Caller, reference: str, nodegroup: str | None, count: int, remove: Sequence[str]
) -> Operation:
    cluster = changing.find(context, caller, reference, "cluster:resize")
    group = cluster.group(nodegroup) if nodegroup else cluster.default_workers
    _check_not_autoscaled(context, cluster, group, count)
    machines = _observe(context, cluster).machines if remove else ()
    names = changes.machine_names(group, machines, remove)

    def decide(cluster: Cluster) -> Wish:
        current = cluster.group(group.uuid)
        summary = f"Accepted a resize of {group.name} from {current.node_count} to {count}"
        return Wish(
            wanted=changes.resize(cluster, current, count, names),
            summary=summary + (f", without {', '.join(names)}" if names else ""),
            groups=(group.uuid,),
        )

    return changing.accept(context, caller, cluster, Action.RESIZE, decide)[0]


def rotate_credential(context: Context, caller: Caller, reference: str) -> Operation:
    """The cluster becomes the caller's, so that it outlasts its creator's place in the project."""

    def decide(cluster: Cluster) -> Wish:
        return Wish(wanted=replace(cluster, user_id=caller.user_id), summary="Accepted a rotation of the credential")

    cluster = changing.find(context, caller, reference, "credential:rotate")
    changes.check_changeable(cluster)
    with credentials.issued(context.driver_for(caller, cluster.driver), cluster, caller) as credential:

        def store(tx: Transaction) -> None:
            if credential:
                tx.keys.add_credential(cluster.uuid, credential, context.sealer)

        return changing.accept(context, caller, cluster, Action.ROTATE_CREDENTIAL, decide, store)[0]


def _check_not_autoscaled(context: Context, cluster: Cluster, group: NodeGroup, count: int) -> None:
    has_controllers = Capability.CONTROLLERS in context.drivers.get(cluster.driver).capabilities
    if has_controllers and _observe(context, cluster).node_counts.get(group.name, count) != count:
        raise InvalidError(
            f"An autoscaler sets the size of {group.name}; change its min_node_count and max_node_count, "
            "or its label auto_scaling_enabled"
        )


def _observe(context: Context, cluster: Cluster) -> Observation:
    with context.database.read() as tx:
        target = context.target(tx, cluster)
    return context.observe(target)
