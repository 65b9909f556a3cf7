import re
from typing import Annotated, Any

from fastapi import APIRouter, Response
from pydantic import AfterValidator, BaseModel, Field

from moorage.api.magnum import common, microversion
from moorage.api.magnum.common import NO_QUERY, Body, Call, Count, Labels, Link, Listing, Paging, Size, Text, Time
from moorage.model.cluster import DEFAULT_TIMEOUT_MINUTES, ClusterRequest
from moorage.model.errors import InvalidError, NotFoundError
from moorage.model.lookup import as_uuid
from moorage.services import clusters

router = APIRouter(prefix="/clusters", tags=["clusters"])


def _cluster_name(name: str) -> str:
    if not re.fullmatch(r"[A-Za-z][A-Za-z0-9_.-]{0,241}", name):
        raise ValueError("it must be a letter, then up to 241 letters, digits, '_', '.' or '-'")
    if as_uuid(name):
        raise ValueError("it is shaped like a UUID, so it could not be looked up")
    return name


class NewCluster(Body):
    cluster_template_id: Text
    name: Annotated[str, AfterValidator(_cluster_name)] | None = None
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
    discovery_url: Text | None = None
    labels: Labels | None = None
    merge_labels: bool = False


class Accepted(BaseModel):
    uuid: str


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
    floating_ip_enabled: bool
    master_lb_enabled: bool
    faults: dict[str, str] = Field({}, description="By node group; only when one failed cluster is shown")
    created_at: Time
    updated_at: Time | None


class ShortClusters(Listing):
    clusters: list[ShortCluster]


class Clusters(Listing):
    clusters: list[Cluster]


@router.post("", status_code=202, dependencies=NO_QUERY)
def create_cluster(call: Call, body: NewCluster, response: Response) -> Accepted:
    """The header Moorage-Operation-Id names the operation to wait for."""
    is_old_client = call.version < microversion.ZERO_NODES
    if is_old_client and body.node_count == 0:
        raise InvalidError(f"A node_count of 0 needs microversion {microversion.ZERO_NODES} or later")
    try:
        operation = clusters.create_cluster(call.context, call.caller, ClusterRequest(**body.model_dump()))
    except NotFoundError as error:
        if is_old_client:
            raise InvalidError(str(error)) from error
        raise
    response.headers[common.OPERATION_HEADER] = operation.uuid
    return Accepted(uuid=operation.cluster_id)


@router.get("", response_model=ShortClusters, response_model_exclude_unset=True)
@router.get("/detail", response_model=Clusters, response_model_exclude_unset=True, name="list_clusters_whole")
def list_clusters(call: Call, query: Paging) -> dict[str, Any]:
    views = clusters.list_clusters(call.context, call.caller, query.page())
    next_page = call.next_page([view.cluster for view in views], query)
    return {"clusters": [_record(call, view) for view in views], **next_page}


@router.get("/{cluster}", response_model=Cluster, response_model_exclude_unset=True, dependencies=NO_QUERY)
def show_cluster(call: Call, cluster: str) -> dict[str, Any]:
    view = clusters.get_cluster(call.context, call.caller, cluster)
    faults = {group.name: group.status_reason or "" for group in view.cluster.nodegroups if group.status.failed}
    return _record(call, view) | ({"faults": faults} if view.cluster.status.failed else {})


@router.delete("/{cluster}", status_code=204, dependencies=NO_QUERY)
def delete_cluster(call: Call, cluster: str, response: Response) -> None:
    """The header Moorage-Operation-Id names the operation to wait for."""
    response.headers[common.OPERATION_HEADER] = clusters.delete_cluster(call.context, call.caller, cluster).uuid


def _record(call: Call, view: clusters.ClusterView) -> dict[str, Any]:
    cluster = view.cluster
    record = {
        **vars(cluster),
        **common.label_changes(view.template_labels, cluster.labels),
        "master_count": cluster.master_count,
        "node_count": cluster.node_count,
        "master_addresses": cluster.masters.node_addresses,
        "node_addresses": [address for group in cluster.workers for address in group.node_addresses],
        "merge_labels": False,
        "links": call.links(f"clusters/{cluster.uuid}"),
    }
    if call.version >= microversion.CLUSTER_ID:
        record["cluster_id"] = record.pop("stack_id")
    return record
