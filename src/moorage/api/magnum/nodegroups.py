from collections.abc import Mapping
from typing import Annotated, Any

from fastapi import APIRouter, Depends, Query
from pydantic import BaseModel

from moorage.api.magnum import common, microversion
from moorage.api.magnum.common import NO_QUERY, Body, Call, Count, Labels, Link, PageQuery, Size, Text, Time
from moorage.api.magnum.patch import Patch, Patchable
from moorage.model import cluster as model
from moorage.model.node_settings import Taint
from moorage.services import nodegroups


async def _since_nodegroups(call: Call) -> None:
    call.require(microversion.NODEGROUPS, "Node groups need")


router = APIRouter(
    prefix="/clusters/{cluster}/nodegroups", tags=["node groups"], dependencies=[Depends(_since_nodegroups)]
)


class NodeGroupQuery(PageQuery):
    role: Text | None = None


class NodeTaint(Body):
    key: str
    effect: str
    value: str | None = None


class GroupFields(BaseModel):
    min_node_count: Count = 0
    max_node_count: Count | None = None
    labels: Labels = {}
    node_labels: Labels = {}
    node_taints: list[NodeTaint] = []


class NewNodeGroup(GroupFields, Body):
    name: Text
    role: Text = model.WORKER_ROLE
    node_count: Count = 1
    flavor_id: Text | None = None
    image_id: Text | None = None
    docker_volume_size: Size | None = None
    merge_labels: bool = False


class ShortNodeGroup(BaseModel):
    uuid: str
    name: str
    role: str
    flavor_id: str | None
    image_id: str
    node_count: int
    min_node_count: int
    max_node_count: int | None
    is_default: bool
    stack_id: str | None
    status: str
    node_labels: dict[str, str]
    node_taints: list[dict[str, str]]
    merge_labels: bool


class NodeGroup(ShortNodeGroup, common.LabelChanges):
    id: int
    cluster_id: str
    project_id: str
    docker_volume_size: int | None
    labels: dict[str, str]
    node_addresses: list[str]
    status_reason: str | None
    version: str | None
    created_at: Time
    updated_at: Time | None
    links: list[Link]


_PATCHABLE = Patchable(GroupFields, hints={"node_count": "resize the group instead"})


@router.post("", status_code=202, response_model=NodeGroup, dependencies=NO_QUERY)
def create_nodegroup(call: Call, cluster: str, body: NewNodeGroup) -> dict[str, Any]:
    fields = _with_taints(body.model_dump())
    if "labels" not in body.model_fields_set:  # Unlike an empty map, this means the cluster's.
        del fields["labels"]
    operation, view = nodegroups.create_nodegroup(call.context, call.caller, cluster, model.NodeGroupRequest(**fields))
    call.accepted(operation)
    return _record(call, view)


@router.get("", **common.wrapping("nodegroups", ShortNodeGroup))
def list_nodegroups(call: Call, cluster: str, query: Annotated[NodeGroupQuery, Query()]) -> dict[str, Any]:
    groups = nodegroups.list_nodegroups(call.context, call.caller, cluster, query.role, query.page())
    return {"nodegroups": [_short(group) for group in groups], **call.next_page(groups, query)}


@router.get("/{nodegroup}", response_model=NodeGroup, dependencies=NO_QUERY)
def show_nodegroup(call: Call, cluster: str, nodegroup: str) -> dict[str, Any]:
    return _record(call, nodegroups.get_nodegroup(call.context, call.caller, cluster, nodegroup))


@router.patch("/{nodegroup}", status_code=202, response_model=NodeGroup, dependencies=NO_QUERY)
def update_nodegroup(call: Call, cluster: str, nodegroup: str, patch: Patch) -> dict[str, Any]:
    def edit(group: model.NodeGroup) -> dict[str, Any]:
        return _with_taints(_PATCHABLE.apply(patch, _short(group)))

    operation, view = nodegroups.update_nodegroup(call.context, call.caller, cluster, nodegroup, edit)
    call.accepted(operation)
    return _record(call, view)


@router.delete("/{nodegroup}", status_code=204, dependencies=NO_QUERY)
def delete_nodegroup(call: Call, cluster: str, nodegroup: str) -> None:
    call.accepted(nodegroups.delete_nodegroup(call.context, call.caller, cluster, nodegroup))


def _record(call: Call, view: nodegroups.GroupView) -> dict[str, Any]:
    group, owner = view
    return {
        **_short(group),
        **common.label_changes(owner.labels, group.labels),
        "links": call.links(f"clusters/{owner.uuid}/nodegroups/{group.uuid}"),
    }


def _with_taints(fields: Mapping[str, Any]) -> dict[str, Any]:
    return {
        name: tuple(Taint(**item) for item in value) if name == "node_taints" else value
        for name, value in fields.items()
    }


def _short(group: model.NodeGroup) -> dict[str, Any]:
    taints = [{key: item for key, item in taint._asdict().items() if item is not None} for taint in group.node_taints]
    return {**vars(group), "node_taints": taints, "merge_labels": False}
