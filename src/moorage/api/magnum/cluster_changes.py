from typing import Annotated, Any, Literal

from fastapi import APIRouter, Query
from pydantic import BaseModel, Field

from moorage.api.magnum import microversion
from moorage.api.magnum.clusters import ClusterName, check_zero
from moorage.api.magnum.common import NO_QUERY, Accepted, Body, Call, Count, Labels, Options, Size, Text
from moorage.api.magnum.patch import Patch, Patchable
from moorage.model.cluster import Cluster
from moorage.model.errors import InvalidError
from moorage.reconcile.upgrade import UpgradeRequest
from moorage.services import cluster_changes, upgrades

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


class UpgradeOptions(Body):
    cluster_template: Text
    max_batch_size: Size = 1
    force: bool = Field(False, description="Go on despite the pre-flight's obstacles. No budget is overridden")
    rollback: bool = Field(False, description="If it fails, go back by itself")
    timeout: Size | None = Field(None, description="Minutes for each batch; by default the cluster's create_timeout")


class Upgrade(UpgradeOptions):
    nodegroup: Text | None = None


class UpgradePlan(BaseModel):
    steps: list[str]
    obstacles: list[str] = Field(description="These stop the upgrade, unless it is forced")
    warnings: list[str]


_PATCHABLE = Patchable(ClusterFields)


@router.patch("/clusters/{cluster}", status_code=202)
def update_cluster(call: Call, cluster: str, patch: Patch, query: Annotated[PatchOptions, Query()]) -> Accepted:
    """node_count is that of the default workers."""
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
        call.accepted(operation)
    return Accepted(uuid=record.uuid)


@router.post("/clusters/{cluster}/actions/resize", status_code=202, dependencies=NO_QUERY)
def resize_cluster(call: Call, cluster: str, body: Resize) -> Accepted:
    if not call.allows(microversion.RESIZE):
        call.require(microversion.RESIZE, "A resize needs")
    check_zero(call, body.node_count)
    operation = cluster_changes.resize_cluster(
        call.context, call.caller, cluster, body.nodegroup, body.node_count, body.nodes_to_remove
    )
    return call.accepted(operation)


@router.post("/clusters/{cluster}/actions/plan-resize", dependencies=NO_QUERY)
def plan_resize(call: Call, cluster: str, body: Resize) -> UpgradePlan:
    """Its warnings name the data that the resize would lose. It changes nothing."""
    wanted = body.nodegroup, body.node_count, body.nodes_to_remove
    return UpgradePlan(**vars(cluster_changes.plan_resize(call.context, call.caller, cluster, *wanted)))


@router.patch("/credentials/{cluster}", status_code=202, dependencies=NO_QUERY)
def rotate_credential(call: Call, cluster: str) -> Accepted:
    call.require(microversion.CREDENTIALS, "Credential rotation needs")
    return call.accepted(cluster_changes.rotate_credential(call.context, call.caller, cluster))


@router.post("/clusters/{cluster}/actions/upgrade", status_code=202, dependencies=NO_QUERY)
def upgrade_cluster(call: Call, cluster: str, body: Upgrade) -> Accepted:
    if not call.allows(microversion.UPGRADE):
        call.require(microversion.RESIZE, "Actions need")
        raise InvalidError(f"An upgrade needs microversion {microversion.UPGRADE} or later")
    # Only Magnum's clients send so few fields. When ours name a group, the masters must never be replaced too.
    as_in_magnum = body.model_fields_set <= {"cluster_template", "max_batch_size", "nodegroup"}
    request = UpgradeRequest(**body.model_dump())
    return call.accepted(
        upgrades.upgrade_cluster(call.context, call.caller, cluster, request, as_in_magnum=as_in_magnum)
    )


@router.post("/clusters/{cluster}/actions/plan-upgrade", dependencies=NO_QUERY)
def plan_upgrade(call: Call, cluster: str, body: Upgrade) -> UpgradePlan:
    """The pre-flight alone. It changes nothing."""
    report = upgrades.plan_upgrade(call.context, call.caller, cluster, UpgradeRequest(**body.model_dump()))
    return UpgradePlan(**vars(report))
