from typing import Annotated, Any

from fastapi import APIRouter, Depends, HTTPException, Query
from pydantic import BaseModel

from moorage.api.magnum import common, microversion
from moorage.api.magnum.common import NO_QUERY, Call, Link, Listing, PageQuery, Text, Time
from moorage.services import clusters


async def _since_nodegroups(call: Call) -> None:
    if call.version < microversion.NODEGROUPS:
        raise HTTPException(406, f"Node groups need microversion {microversion.NODEGROUPS} or later")


router = APIRouter(
    prefix="/clusters/{cluster}/nodegroups", tags=["node groups"], dependencies=[Depends(_since_nodegroups)]
)


class NodeGroupQuery(PageQuery):
    role: Text | None = None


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


class NodeGroups(Listing):
    nodegroups: list[ShortNodeGroup]


@router.get("", response_model=NodeGroups, response_model_exclude_unset=True)
def list_nodegroups(call: Call, cluster: str, query: Annotated[NodeGroupQuery, Query()]) -> dict[str, Any]:
    groups = clusters.list_nodegroups(call.context, call.caller, cluster, query.role, query.page())
    return {"nodegroups": [{**vars(group), "merge_labels": False} for group in groups], **call.next_page(groups, query)}


@router.get("/{nodegroup}", response_model=NodeGroup, dependencies=NO_QUERY)
def show_nodegroup(call: Call, cluster: str, nodegroup: str) -> dict[str, Any]:
    group, owner = clusters.get_nodegroup(call.context, call.caller, cluster, nodegroup)
    return {
        **vars(group),
        **common.label_changes(owner.labels, group.labels),
        "merge_labels": False,
        "links": call.links(f"clusters/{owner.uuid}/nodegroups/{group.uuid}"),
    }
