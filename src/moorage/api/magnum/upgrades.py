from fastapi import APIRouter, Response
from pydantic import BaseModel, Field

from moorage.api.magnum import microversion
from moorage.api.magnum.common import NO_QUERY, Accepted, Body, Call, Size, Text, accepted
from moorage.model.errors import InvalidError
from moorage.reconcile.upgrade import UpgradeRequest
from moorage.services import upgrades

router = APIRouter(prefix="/clusters/{cluster}/actions", tags=["clusters"], dependencies=NO_QUERY)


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


@router.post("/upgrade", status_code=202)
def upgrade_cluster(call: Call, cluster: str, body: Upgrade, response: Response) -> Accepted:
    """The header Moorage-Operation-Id names the operation to wait for."""
    if not call.allows(microversion.UPGRADE):
        call.require(microversion.RESIZE, "Actions need")
        raise InvalidError(f"An upgrade needs microversion {microversion.UPGRADE} or later")
    operation = upgrades.upgrade_cluster(call.context, call.caller, cluster, UpgradeRequest(**body.model_dump()))
    return accepted(operation, response)


@router.post("/plan-upgrade")
def plan_upgrade(call: Call, cluster: str, body: Upgrade) -> UpgradePlan:
    """The pre-flight alone. It changes nothing."""
    report = upgrades.plan_upgrade(call.context, call.caller, cluster, UpgradeRequest(**body.model_dump()))
    return UpgradePlan(**vars(report))
