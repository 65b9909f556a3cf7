"""Stats, the list of services, and the audit trail."""

from datetime import UTC, datetime
from typing import Annotated, Any, Literal

from fastapi import APIRouter, Query
from pydantic import BaseModel, Field

from moorage.api.magnum.common import NO_QUERY, Call, Options, Text, Time, wrapping
from moorage.api.magnum.operations import NewestFirst
from moorage.services import audit, stats

router = APIRouter(tags=["administration"])


class StatsQuery(Options):
    project_id: Text | None = None
    type: Literal["cluster"] = "cluster"


class Stats(BaseModel):
    clusters: int
    nodes: int


class Service(BaseModel):
    id: int
    host: str
    binary: str = Field("magnum-conductor", description="The name that Magnum's monitors look for")
    state: Literal["up", "down"]
    report_count: int
    disabled: bool = False
    disabled_reason: str | None = None
    created_at: Time
    updated_at: Time


class AuditQuery(NewestFirst):
    project_id: Text | None = None


class AuditEntry(BaseModel):
    uuid: str
    created_at: Time
    request_id: str
    user_id: str
    user_name: str
    project_id: str
    action: str = Field(description="The policy rule that was asked")
    call: str
    subject: str | None
    outcome: Literal["accepted", "refused"]
    detail: str | None


@router.get("/stats")
def show_stats(call: Call, query: Annotated[StatsQuery, Query()]) -> Stats:
    clusters, nodes = stats.count_clusters(call.context, call.caller, query.project_id)
    return Stats(clusters=clusters, nodes=nodes)


@router.get("/mservices", dependencies=NO_QUERY, **wrapping("mservices", Service, paged=False))
def list_services(call: Call) -> dict[str, Any]:
    now, beats = datetime.now(UTC), stats.list_heartbeats(call.context, call.caller)
    return {"mservices": [{**vars(beat), "state": "up" if beat.is_up(now) else "down"} for beat in beats]}


@router.get("/audit", **wrapping("audit", AuditEntry))
def list_audit(call: Call, query: Annotated[AuditQuery, Query()]) -> dict[str, Any]:
    found = audit.list_entries(call.context, call.caller, query.project_id, query.page())
    return {"audit": found, **call.next_page(found, query)}
