"""Moorage's additions to Magnum's API: operations, and loading images."""

import io
from collections.abc import AsyncIterator, Sequence
from functools import partial
from typing import Annotated, Any, Literal

from anyio import from_thread
from fastapi import APIRouter, Query
from pydantic import BaseModel, Field
from starlette.concurrency import run_in_threadpool
from starlette.requests import ClientDisconnect

from moorage.api import long_poll
from moorage.api.magnum.common import NO_QUERY, Accepted, Call, Options, PageQuery, Text, Time, wrapping
from moorage.model.errors import InvalidError
from moorage.services import images, operations

router = APIRouter(tags=["operations"])
_TAR_BODY = {
    "requestBody": {"content": {"application/octet-stream": {"schema": {"type": "string", "format": "binary"}}}}
}


class NewestFirst(PageQuery):
    sort_dir: Literal["asc", "desc"] = "desc"


Recent = Annotated[NewestFirst, Query()]


class OperationQuery(Options):
    events_seen: int | None = Field(
        None, ge=0, description="While it has just this many events, hold the reply for news, for 2 s at most"
    )


class ImageQuery(Options):
    name: Text | None = Field(None, description="A name for the archive's only image")


class Event(BaseModel):
    time: Time
    message: str


class ShortOperation(BaseModel):
    id: str = Field(validation_alias="uuid")
    cluster_id: str
    cluster_name: str
    project_id: str
    user_id: str | None = Field(description="Null when Moorage started it by itself")
    action: str
    state: str = Field(description="queued, running, succeeded, failed or cancelled")
    paused: bool
    request_id: str | None
    reason: str | None = Field(description="What it is doing or waiting for, or how it ended")
    bytes_done: int | None
    bytes_total: int | None = Field(description="Set during a download")
    created_at: Time
    started_at: Time | None
    finished_at: Time | None


class MemberProgress(BaseModel):
    cluster_id: str
    name: str
    wave: int
    state: str = Field(description="pending, skipped, or the state of the member's own operation")
    reason: str | None
    operation_id: str | None


class Operation(ShortOperation):
    members: list[MemberProgress] = Field(
        description="For a federation's operation, whose cluster_id is the federation's"
    )
    events: list[Event]


PAGE = wrapping("operations", ShortOperation)


@router.get("/operations", **PAGE)
def list_operations(call: Call, query: Recent) -> dict[str, Any]:
    return listing(call, operations.list_operations(call.context, call.caller, None, query.page()), query)


@router.get("/clusters/{cluster}/operations", **PAGE)
def list_cluster_operations(call: Call, cluster: str, query: Recent) -> dict[str, Any]:
    return listing(call, operations.list_operations(call.context, call.caller, cluster, query.page()), query)


@router.get("/operations/{operation}", response_model=Operation)
async def show_operation(call: Call, operation: str, query: Annotated[OperationQuery, Query()]) -> dict[str, Any]:
    read = partial(operations.get_operation, call.context, call.caller, operation)
    with long_poll.watching(call.context, operation) as next_change:
        found, events = await run_in_threadpool(read)
        if query.events_seen == len(events) and not found.state.finished:
            await next_change()
            found, events = await run_in_threadpool(read)
    return {**vars(found), "members": operations.members(found), "events": events}


@router.post("/operations/{operation}/actions/{verb}", status_code=202, dependencies=NO_QUERY)
def steer_operation(call: Call, operation: str, verb: Literal["pause", "resume", "cancel"]) -> Accepted:
    """It takes effect between two steps. Only a rollout can be paused, and a delete cannot be cancelled."""
    operations.steer(call.context, call.caller, operation, verb)
    return Accepted(uuid=operation)


@router.post("/clusters/{cluster}/actions/load-image", status_code=202, openapi_extra=_TAR_BODY)
def load_image(call: Call, cluster: str, query: Annotated[ImageQuery, Query()]) -> Accepted:
    """The body is an OCI or Docker archive."""
    archive = io.BufferedReader(_BodyReader(call.request.stream()), 1024 * 1024)
    return call.accepted(images.load_image(call.context, call.caller, cluster, archive, query.name))


def listing(call: Call, found: Sequence[object], query: NewestFirst) -> dict[str, Any]:
    return {"operations": found, **call.next_page(found, query)}


class _BodyReader(io.RawIOBase):
    """The request's body as a file, for a route's thread: an archive may be larger than memory."""

    def __init__(self, chunks: AsyncIterator[bytes]) -> None:
        self._chunks, self._rest = chunks, b""

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        data = self._rest or from_thread.run(self._next_chunk)
        size = min(len(buffer), len(data))
        buffer[:size], self._rest = data[:size], data[size:]
        return size

    async def _next_chunk(self) -> bytes:
        try:
            return await anext(self._chunks, b"")
        except ClientDisconnect:
            raise InvalidError("The upload was interrupted") from None
