from typing import Annotated, Any

from fastapi import APIRouter, Query
from pydantic import BaseModel, Field

from moorage.api.magnum.cluster_changes import Upgrade
from moorage.api.magnum.common import NO_QUERY, Accepted, Call, Options, Size, Text, Time, wrapping
from moorage.model.schedule import MOST_KEPT
from moorage.reconcile.upgrade import UpgradeRequest
from moorage.services import hibernation, schedules, upgrades

router = APIRouter(tags=["schedules"])


class Schedule(BaseModel, extra="forbid"):
    time_zone: Text = Field("UTC", description="Of all the others, such as Europe/Paris")
    snapshot_cron: Text | None = Field(None, description="Five fields, as for cron")
    keep_snapshots: Size = Field(7, le=MOST_KEPT, description="Of the scheduled ones")
    stop_cron: Text | None = None
    start_cron: Text | None = None
    maintenance_window: Text | None = Field(None, description="Such as Sat 02:00-06:00, or Mon-Fri 22:00-02:00")


class Due(BaseModel):
    time: Time
    cluster_id: str
    cluster_name: str
    action: str
    detail: str


class DueQuery(Options):
    cluster: Text | None = None


@router.post("/clusters/{cluster}/actions/stop", status_code=202, dependencies=NO_QUERY)
def stop_cluster(call: Call, cluster: str) -> Accepted:
    """Afterwards its health_status is UNKNOWN, for the reason `api: stopped`."""
    return call.accepted(hibernation.stop_cluster(call.context, call.caller, cluster))


@router.post("/clusters/{cluster}/actions/start", status_code=202, dependencies=NO_QUERY)
def start_cluster(call: Call, cluster: str) -> Accepted:
    return call.accepted(hibernation.start_cluster(call.context, call.caller, cluster))


@router.get("/clusters/{cluster}/schedule", dependencies=NO_QUERY)
def show_schedule(call: Call, cluster: str) -> Schedule:
    return Schedule.model_validate(schedules.get_schedule(call.context, call.caller, cluster), from_attributes=True)


@router.patch("/clusters/{cluster}/schedule", dependencies=NO_QUERY)
def update_schedule(call: Call, cluster: str, body: Schedule) -> Schedule:
    """A field that is left out stays as it is, and null turns one off."""
    changed = schedules.update_schedule(call.context, call.caller, cluster, body.model_dump(exclude_unset=True))
    return Schedule.model_validate(changed, from_attributes=True)


@router.put("/clusters/{cluster}/schedule/upgrade", dependencies=NO_QUERY)
def defer_upgrade(call: Call, cluster: str, body: Upgrade) -> Due:
    """It starts when the maintenance window opens, and pauses between batches while that is closed."""
    found = upgrades.defer_upgrade(call.context, call.caller, cluster, UpgradeRequest(**body.model_dump()))
    return Due(**found._asdict())


@router.delete("/clusters/{cluster}/schedule/upgrade", status_code=204, dependencies=NO_QUERY)
def withdraw_upgrade(call: Call, cluster: str) -> None:
    upgrades.withdraw_upgrade(call.context, call.caller, cluster)


@router.get("/maintenance", **wrapping("due", Due, paged=False))
def list_due(call: Call, query: Annotated[DueQuery, Query()]) -> dict[str, Any]:
    """The soonest thousand of what Moorage will do by itself."""
    return {"due": [item._asdict() for item in schedules.list_due(call.context, call.caller, query.cluster)]}
