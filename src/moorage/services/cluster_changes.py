"""Patching and resizing a cluster, and rotating its credential."""

from collections.abc import Callable, Sequence
from dataclasses import replace

from moorage.drivers.contract import Capability
from moorage.kube import inspection
from moorage.kube.connection import Access
from moorage.model import changes, edits
from moorage.model.changes import Fields
from moorage.model.cluster import Cluster, NodeGroup
from moorage.model.errors import InvalidError
from moorage.model.identity import Caller
from moorage.model.operation import Operation
from moorage.operations.engine.kind import Request
from moorage.operations.health_check import check_health
from moorage.operations.kinds.resize import Resize
from moorage.operations.kinds.rotate_credential import RotateCredential
from moorage.operations.kinds.update import Update
from moorage.reconcile import scale_down, selection
from moorage.reconcile.upgrade import Report
from moorage.services import admission, credentials
from moorage.services.context import Context
from moorage.services.names import check as check_name
from moorage.store.database import Transaction


def update_cluster(
    context: Context, caller: Caller, reference: str, edit: Callable[[Cluster], Fields], *, rollback: bool
) -> tuple[Operation | None, Cluster]:
    """`edit` gives the fields to set, from the record as it stands. A report of health alone needs no operation."""
    cluster = admission.find(context, caller, reference, "cluster:update", "cluster:update_all_projects")
    names = edit(cluster).keys()
    if names & changes.HEALTH_FIELDS:
        context.policy.require(caller, "cluster:update_health_status")
    if names <= changes.HEALTH_FIELDS:
        with context.database.write(cluster.uuid) as tx:
            cluster = context.find_again(tx, cluster)
            tx.clusters.save(cluster, changes.edit_cluster(cluster, edit(cluster)))
        return None, cluster

    if (name := edit(cluster).get("name")) != cluster.name:
        check_name(name)
    has_controllers = Capability.CONTROLLERS in context.drivers.get(cluster.driver).capabilities
    if "node_count" in names:
        _check_not_autoscaled(context, cluster, cluster.default_workers, edit(cluster)["node_count"])

    template = context.read_target(cluster).template

    def decide(cluster: Cluster) -> Request:
        fields = edit(cluster)
        desired = changes.edit_cluster(cluster, fields)
        defaults = {"master_count": desired.masters, "node_count": desired.default_workers}
        resized = [group.uuid for name, group in defaults.items() if name in fields]
        groups = [
            group.uuid
            for group in defaults.values()
            if group.uuid in resized
            or group.node_count != cluster.group(group.uuid).node_count
            or (has_controllers and group.labels != cluster.group(group.uuid).labels)
        ]
        reshaped = admission.reshaped(context, template, cluster, desired)
        groups += [uuid for uuid in reshaped or () if uuid not in groups]
        undo = edits.between(cluster, desired) if rollback else None
        kind = Update(undo=undo, reshaped=reshaped, goes_back=cluster.status.failed)
        return Request(kind, f"Accepted a change of {', '.join(sorted(fields))}", groups, desired, resized)

    return admission.accept(context, caller, cluster, decide)


def resize_cluster(
    context: Context, caller: Caller, reference: str, nodegroup: str | None, count: int, remove: Sequence[str]
) -> Operation:
    changes.check_not_stopped(cluster := admission.find(context, caller, reference, "cluster:resize"))
    group = cluster.group(nodegroup) if nodegroup else cluster.default_workers
    _check_not_autoscaled(context, cluster, group, count)
    machines = context.observe(context.read_target(cluster)).machines if remove else ()
    names = changes.machine_names(group, machines, remove)

    def decide(cluster: Cluster) -> Request:
        current = cluster.group(group.uuid)
        summary = f"Accepted a resize of {group.name} from {current.node_count} to {count}"
        summary += f", without {', '.join(names)}" if names else ""
        desired = changes.resize(cluster, current, count, names)
        return Request(Resize(), summary, [group.uuid], desired, resized=[group.uuid])

    return admission.accept(context, caller, cluster, decide)[0]


def plan_resize(
    context: Context, caller: Caller, reference: str, nodegroup: str | None, count: int, remove: Sequence[str]
) -> Report:
    """Its warnings name the data that would be lost. It changes nothing."""
    changes.check_not_stopped(cluster := admission.find(context, caller, reference, "cluster:resize"))
    group, driver = (
        cluster.group(nodegroup) if nodegroup else cluster.default_workers,
        context.drivers.get(cluster.driver),
    )
    _, observed, kube = check_health(context, target := context.read_target(cluster))
    if observed and observed.api_address and kube and not kube.api_error:
        kube = inspection.inspect(Access.to(target, observed.api_address), masters=0).view  # With the volumes.
    machines = (observed or context.observe(target)).machines
    wanted = changes.resize(cluster, group, count, changes.machine_names(group, machines, remove)).group(group.uuid)
    chosen = selection.select(wanted, machines, kube.nodes if kube else {}, in_scope=True)
    steps = [f"Adding {count - len(chosen.staying)} to {group.name}"] * (count > len(chosen.staying))
    if Capability.CONTROLLERS in driver.capabilities and chosen.leaving:
        return Report(
            steps=[*steps, f"Removing {len(chosen.leaving)}, which the controllers choose"], obstacles=[], warnings=[]
        )
    removals = list(scale_down.outline(chosen, kube))
    lost = [f"The data of {claim} would be lost with {step.name}" for step in removals for claim in step.lost_claims]
    if removals and (not observed or (kube and kube.api_error)):
        lost.append("The cluster cannot be asked which data is on the nodes that would go")
    return Report(steps=[*steps, *map(str, removals)], obstacles=[], warnings=lost)


def rotate_credential(context: Context, caller: Caller, reference: str) -> Operation:
    """The cluster becomes the caller's, so that it outlasts its creator's place in the project."""
    cluster = admission.find(context, caller, reference, "credential:rotate")
    changes.check_changeable(cluster)
    with credentials.issued(context.driver_for(caller, cluster.driver), cluster, caller) as credential:

        def decide(cluster: Cluster) -> Request:
            kind = RotateCredential(credential=credential.id if credential else None)
            return Request(kind, "Accepted a rotation of the credential", (), replace(cluster, user_id=caller.user_id))

        def store(tx: Transaction) -> None:
            if credential:
                tx.keys.add_credential(cluster.uuid, credential, context.sealer)

        return admission.accept(context, caller, cluster, decide, store)[0]


def _check_not_autoscaled(context: Context, cluster: Cluster, group: NodeGroup, count: int) -> None:
    has_controllers = Capability.CONTROLLERS in context.drivers.get(cluster.driver).capabilities
    if has_controllers and context.observe(context.read_target(cluster)).node_counts.get(group.name, count) != count:
        raise InvalidError(
            f"An autoscaler sets the size of {group.name}; change its min_node_count and max_node_count, "
            "or its label auto_scaling_enabled"
        )
