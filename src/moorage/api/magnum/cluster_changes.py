from typing import Annotated, Any, Literal

from fastapi import APIRouter, Query, Response
from pydantic import BaseModel, Field

from moorage.api.magnum import microversion
from moorage.api.magnum.clusters import ClusterName, check_zero
from moorage.api.magnum.common import (
    NO_QUERY,
    OPERATION_HEADER,
    Accepted,
    Body,
    Call,
    Count,
    Labels,
    Options,
    Size,
    Text,
    accepted,
)
from moorage.api.magnum.patch import Patch, Patchable
from moorage.model.cluster import Cluster
from moorage.model.errors import InvalidError
from moorage.services import cluster_changes

router = APIRouter(tags=["clusters"])


class PatchOptions(Options):
    rollback: bool | None = Field(None, description="If the change fails, go back to what was before")


class ClusterFields(BaseModel):
    name: ClusterName
    labels: Labels = {}
    node_count: Count = 1
    master_count: Size = 1
    health_status: Literal["HEALTHY", "UNHEALTHY", "UNKNOWN"] | None = None
    health_status_reason: Labels = {}


class Resize(Body):
    node_count: Count
    nodegroup: Text | None = None
    nodes_to_remove: list[Text] = Field([], max_length=10_000, description="Their names or addresses")


_PATCHABLE = Patchable(ClusterFields)


@router.patch("/clusters/{cluster}", status_code=202)
def update_cluster(
    call: Call, cluster: str, patch: Patch, query: Annotated[PatchOptions, Query()], response: Response
) -> Accepted:
    """node_count is that of the default workers. The header Moorage-Operation-Id names the operation, if any."""
    if query.rollback is not None and not call.allows(microversion.ROLLBACK):
        raise InvalidError(f"The query parameter rollback needs microversion {microversion.ROLLBACK} or later")

    def edit(record: Cluster) -> dict[str, Any]:
        counts = {"node_count": record.default_workers.node_count, "master_count": record.master_count}
        fields = _PATCHABLE.apply(patch, vars(record) | counts)
        check_zero(call, fields.get("node_count"))
        return fields

    operation, record = cluster_changes.update_cluster(
        call.context, call.caller, cluster, edit, rollback=bool(query.rollback)
    )
    if operation:
        response.headers[OPERATION_HEADER] = operation.uuid
    return Accepted(uuid=record.uuid)


@router.post("/clusters/{cluster}/actions/resize", status_code=202, dependencies=NO_QUERY)
def resize_cluster(call: Call, cluster: str, body: Resize, response: Response) -> Accepted:
    """The header Moorage-Operation-Id names the operation to wait for."""
    if not call.allows(microversion.RESIZE):
        call.require(microversion.RESIZE, "A resize needs")
    check_zero(call, body.node_count)
    operation = cluster_changes.resize_cluster(
        call.context, call.caller, cluster, body.nodegroup, body.node_count, body.nodes_to_remove
    )
    return accepted(operation, response)


@router.patch("/credentials/{cluster}", status_code=202, dependencies=NO_QUERY)
def rotate_credential(call: Call, cluster: str, response: Response) -> Accepted:
    """The header Moorage-Operation-Id names the operation to wait for."""
    call.require(microversion.CREDENTIALS, "Credential rotation needs")
    operation = cluster_changes.rotate_credential(call.context, call.caller, cluster)
    return accepted(operation, response)
