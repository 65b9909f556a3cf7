"""Stats, and the list of services."""

from datetime import UTC, datetime
from typing import Annotated, Literal

from fastapi import APIRouter, Query
from pydantic import BaseModel, Field

from moorage.api.magnum.common import NO_QUERY, Call, Options, Text, Time
from moorage.services import site

router = APIRouter(tags=["site"])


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


class Services(BaseModel):
    mservices: list[Service]


@router.get("/stats")
def show_stats(call: Call, query: Annotated[StatsQuery, Query()]) -> Stats:
    clusters, nodes = site.count_clusters(call.context, call.caller, query.project_id)
    return Stats(clusters=clusters, nodes=nodes)


@router.get("/mservices", dependencies=NO_QUERY)
def list_services(call: Call) -> Services:
    now, beats = datetime.now(UTC), site.list_heartbeats(call.context, call.caller)
    return Services(mservices=[Service(**vars(beat), state="up" if beat.is_up(now) else "down") for beat in beats])
