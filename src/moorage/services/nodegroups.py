import uuid
from collections.abc import Callable
from datetime import UTC, datetime
from typing import NamedTuple

from moorage.model import changes
from moorage.model.changes import Fields
from moorage.model.cluster import Cluster, Node, NodeGroup, NodeGroupRequest
from moorage.model.identity import Caller
from moorage.model.lookup import Page
from moorage.model.operation import Operation
from moorage.model.status import Status
from moorage.operations.engine import transitions
from moorage.operations.engine.kind import Request
from moorage.operations.kinds.create_nodegroup import CreateNodeGroup
from moorage.operations.kinds.delete_nodegroup import DeleteNodeGroup
from moorage.operations.kinds.update_nodegroup import UpdateNodeGroup
from moorage.services import admission, names
from moorage.services.context import Context


class GroupView(NamedTuple):
    group: NodeGroup
    cluster: Cluster


class GroupChange(NamedTuple):
    cluster: Cluster
    group_id: str
    decide: Callable[[Cluster], Request]


def list_nodegroups(context: Context, caller: Caller, reference: str, role: str | None, page: Page) -> list[NodeGroup]:
    cluster = admission.find(context, caller, reference, "nodegroup:get_all", "nodegroup:get_all_all_projects")
    with context.database.read() as tx:
        return tx.clusters.nodegroup_page(cluster.uuid, role, page)


def get_nodegroup(context: Context, caller: Caller, reference: str, name: str) -> GroupView:
    cluster = admission.find(context, caller, reference, "nodegroup:get", "nodegroup:get_one_all_projects")
    return GroupView(cluster.group(name), cluster)


def list_nodes(context: Context, caller: Caller, reference: str) -> list[tuple[NodeGroup, Node]]:
    cluster = admission.find(context, caller, reference, "nodegroup:get_all", "nodegroup:get_all_all_projects")
    return [(group, node) for group in (cluster.masters, *cluster.workers) for node in group.nodes]


def create_nodegroup(
    context: Context, caller: Caller, reference: str, request: NodeGroupRequest
) -> tuple[Operation, GroupView]:
    return _accept(context, caller, adding(context, caller, reference, request))


def update_nodegroup(
    context: Context, caller: Caller, reference: str, name: str, edit: Callable[[NodeGroup], Fields]
) -> tuple[Operation, GroupView]:
    return _accept(context, caller, editing(context, caller, reference, name, edit))


def check(context: Context, caller: Caller, change: GroupChange) -> None:
    """Raises what the change would, and changes nothing."""
    admission.check(context, caller, change.cluster, change.decide)


def adding(context: Context, caller: Caller, reference: str, request: NodeGroupRequest) -> GroupChange:
    group_id, now = str(uuid.uuid4()), datetime.now(UTC)
    cluster = admission.find(context, caller, reference, "nodegroup:create")
    names.check(request.name, has_detail_route=False)
    with context.database.read() as tx:
        template = context.target(tx, context.find_again(tx, cluster)).template
    version, driver = template.coe_version, context.driver_for(caller, cluster.driver)
    if request.image_id not in (None, template.image_id):
        version = driver.describe_image(request.image_id or "", template.coe, request.labels or {}, caller).coe_version

    def decide(cluster: Cluster) -> Request:
        desired = changes.add_group(cluster, request, template, version, uuid=group_id, now=now)
        return Request(CreateNodeGroup(), f"Accepted the new node group {request.name}", [group_id], desired)

    return GroupChange(cluster, group_id, decide)


def editing(
    context: Context, caller: Caller, reference: str, name: str, edit: Callable[[NodeGroup], Fields]
) -> GroupChange:
    """`edit` gives the fields to set, from the record as it stands."""
    cluster = admission.find(context, caller, reference, "nodegroup:update")
    group_id, template = cluster.group(name).uuid, context.read_target(cluster).template

    def decide(cluster: Cluster) -> Request:
        group = cluster.group(group_id)
        desired = changes.edit_group(cluster, group, edit(group))
        kind = UpdateNodeGroup(reshaped=admission.reshaped(context, template, cluster, desired))
        return Request(kind, f"Accepted a change of the node group {group.name}", [group_id], desired)

    return GroupChange(cluster, group_id, decide)


def _accept(context: Context, caller: Caller, change: GroupChange) -> tuple[Operation, GroupView]:
    operation, cluster = admission.accept(context, caller, change.cluster, change.decide)
    return operation, GroupView(cluster.group(change.group_id), cluster)


def delete_nodegroup(context: Context, caller: Caller, reference: str, name: str) -> Operation:
    """Works from every state of the group. A request for what is already being deleted joins that delete."""
    cluster = admission.find(context, caller, reference, "nodegroup:delete")
    context.driver_for(caller, cluster.driver)
    with context.database.write(cluster.uuid) as tx:
        cluster = context.find_again(tx, cluster)
        group = cluster.group(name)
        changes.check_removable(group)
        if group.status is Status.DELETE_IN_PROGRESS:
            return [item for item in tx.operations.unfinished(cluster.uuid) if group.uuid in item.nodegroups][-1]
        changes.check_changeable(cluster)
        request = Request(DeleteNodeGroup(), f"Accepted the delete of the node group {group.name}", [group.uuid])
        return transitions.submit(context, tx, cluster, caller.user_id, request)
