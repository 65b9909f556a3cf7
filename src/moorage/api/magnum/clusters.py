from typing import Annotated, Any

import msgspec
from fastapi import APIRouter, Query, Response
from pydantic import AfterValidator, BaseModel, BeforeValidator, Field

from moorage.api.magnum import ansible, common, microversion
from moorage.api.magnum.common import NO_QUERY, Body, Call, Count, Labels, Link, Paging, Size, Text, Time
from moorage.model.cluster import DEFAULT_TIMEOUT_MINUTES, ClusterRequest
from moorage.model.errors import InvalidError, NotFoundError
from moorage.model.lookup import cluster_name
from moorage.model.overview import ClusterOverview
from moorage.services import clusters, node_logs, nodegroups

router = APIRouter(prefix="/clusters", tags=["clusters"])
ClusterName = Annotated[str, AfterValidator(cluster_name)]


class NewCluster(Body):
    cluster_template_id: Text
    name: ClusterName | None = None
    master_count: Size = 1
    node_count: Count = 1
    create_timeout: Count = Field(DEFAULT_TIMEOUT_MINUTES, description="Minutes; 0 means the default")
    keypair: Text | None = None
    flavor_id: Text | None = None
    master_flavor_id: Text | None = None
    docker_volume_size: Size | None = None
    fixed_network: Text | None = None
    fixed_subnet: Text | None = None
    floating_ip_enabled: bool | None = None
    master_lb_enabled: bool | None = None
    # Horizon sends an empty one with every cluster.
    discovery_url: Annotated[Text | None, BeforeValidator(lambda sent: None if sent == "" else sent)] = None
    labels: Labels | None = None
    merge_labels: bool = False


class ShortCluster(BaseModel):
    uuid: str
    name: str
    cluster_template_id: str
    keypair: str | None
    node_count: int
    master_count: int
    docker_volume_size: int | None
    labels: dict[str, str]
    flavor_id: str | None
    master_flavor_id: str | None
    create_timeout: int
    status: str
    health_status: str | None
    floating_ip_enabled: bool
    stack_id: str | None = Field(None, description="Up to microversion 1.12")
    cluster_id: str | None = Field(None, description="stack_id's name from microversion 1.13")
    merge_labels: bool
    links: list[Link]


class Cluster(ShortCluster, common.LabelChanges):
    status_reason: str | None
    health_status_reason: dict[str, str]
    discovery_url: str | None
    api_address: str | None
    coe_version: str | None
    container_version: str | None
    project_id: str
    user_id: str
    node_addresses: list[str]
    master_addresses: list[str]
    fixed_network: str | None
    fixed_subnet: str | None
    master_lb_enabled: bool
    reason: str | None = Field(None, description="status_reason again; only under /ansible")
    faults: dict[str, str] = Field({}, description="By node group; only when one failed cluster is shown")
    created_at: Time
    updated_at: Time | None


class Rendered(BaseModel):
    documents: list[dict[str, Any]]


class LogQuery(common.Options):
    lines: int = Field(100, ge=1, le=100_000, description="For each program")


class Logs(BaseModel):
    logs: dict[str, str] = Field(description="By program")


class Node(BaseModel):
    name: str
    nodegroup: str
    state: str = Field(description="ready, unhealthy, joining, draining, or old while a rollout has yet to replace it")
    version: str | None
    address: str | None


_SHORT_FIELDS = [name for name in ShortCluster.model_fields if name in ClusterOverview.__struct_fields__]
_NOT_SHOWN = [name for name in ClusterOverview.__struct_fields__ if name not in Cluster.model_fields]


@router.post("", status_code=202, dependencies=NO_QUERY)
def create_cluster(call: Call, body: NewCluster) -> common.Accepted:
    check_zero(call, body.node_count)
    try:
        request = ClusterRequest(**body.model_dump())
        # The Ansible module would make a second cluster whenever the template of its task changes.
        operation = clusters.create_cluster(call.context, call.caller, request, sole_name=call.for_ansible)
    except NotFoundError as error:
        if call.version < microversion.ZERO_NODES:
            raise InvalidError(str(error)) from error
        raise
    return call.accepted(operation)


@router.post("/actions/render", dependencies=NO_QUERY)
def render_cluster(call: Call, body: NewCluster) -> Rendered:
    """What a create would send to the driver's cloud, with secrets masked. It makes nothing."""
    documents = clusters.render_cluster(call.context, call.caller, ClusterRequest(**body.model_dump()))
    return Rendered(documents=[dict(item) for item in documents])


@router.get("/{cluster}/nodes", dependencies=NO_QUERY, **common.wrapping("nodes", Node, paged=False))
def list_nodes(call: Call, cluster: str) -> dict[str, Any]:
    found = nodegroups.list_nodes(call.context, call.caller, cluster)
    return {"nodes": [{"nodegroup": group.name, **node._asdict()} for group, node in found]}


@router.get("/{cluster}/nodes/{node}/logs")
def read_logs(call: Call, cluster: str, node: str, query: Annotated[LogQuery, Query()]) -> Logs:
    return Logs(logs=dict(node_logs.read_logs(call.context, call.caller, cluster, node, query.lines)))


@router.get("", **common.wrapping("clusters", ShortCluster))
def list_clusters(call: Call, query: Paging) -> Response:
    return _page(call, query, whole=False)


@router.get("/detail", **common.wrapping("clusters", Cluster))
def list_clusters_whole(call: Call, query: Paging) -> Response:
    return _page(call, query, whole=True)


@router.get("/{cluster}", response_model=Cluster, dependencies=NO_QUERY)
def show_cluster(call: Call, cluster: str) -> Response:
    found, faults = clusters.get_cluster(call.context, call.caller, cluster)
    return _reply(_record(call, found, whole=True) | ({} if faults is None else {"faults": faults}))


@router.delete("/{cluster}", status_code=204, dependencies=NO_QUERY)
def delete_cluster(call: Call, cluster: str) -> None:
    call.accepted(clusters.delete_cluster(call.context, call.caller, cluster))


def check_zero(call: Call, count: int | None) -> None:
    if count == 0 and not call.allows(microversion.ZERO_NODES):
        raise InvalidError(f"A node_count of 0 needs microversion {microversion.ZERO_NODES} or later")


def _page(call: Call, query: common.PageQuery, *, whole: bool) -> Response:
    found = clusters.list_clusters(call.context, call.caller, query.page(), whole=whole)
    # The Ansible module compares its options with the short list's records.
    records = [_record(call, cluster, whole=whole or call.for_ansible) for cluster in found]
    return _reply({"clusters": records, **call.next_page(found, query)})


def _reply(body: dict[str, Any]) -> Response:
    """Skips the response model, whose check would double a page's cost. A test checks these replies instead."""
    return Response(msgspec.json.encode(body), media_type="application/json")


def _record(call: Call, cluster: ClusterOverview, *, whole: bool) -> dict[str, Any]:
    if whole:
        record = msgspec.structs.asdict(cluster)
        for name in _NOT_SHOWN:
            del record[name]
        record |= common.label_changes(cluster.template_labels, cluster.labels)
        record["created_at"] = cluster.created_at.isoformat()
        record["updated_at"] = cluster.updated_at and cluster.updated_at.isoformat()
    else:
        record = {name: getattr(cluster, name) for name in _SHORT_FIELDS}
    if call.version >= microversion.CLUSTER_ID:
        record["cluster_id"] = record.pop("stack_id")
    record["merge_labels"], record["links"] = False, call.links(f"clusters/{cluster.uuid}")
    return record | ansible.overrides(cluster) if call.for_ansible else record
