"""An operation is one accepted request that takes time; its events say what it did."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime
from enum import StrEnum
from typing import NamedTuple

from moorage.model.status import Status


class Action(StrEnum):
    CREATE = "create"
    RESTART = "restart"
    LOAD_IMAGE = "load-image"
    DELETE = "delete"


class State(StrEnum):
    QUEUED = "queued"
    RUNNING = "running"
    SUCCEEDED = "succeeded"
    FAILED = "failed"
    CANCELLED = "cancelled"

    @property
    def finished(self) -> bool:
        return self not in (State.QUEUED, State.RUNNING)


class Statuses(NamedTuple):
    in_progress: Status
    complete: Status | None
    failed: Status


# An action that is absent here leaves the cluster's status alone.
STATUSES = {
    Action.CREATE: Statuses(Status.CREATE_IN_PROGRESS, Status.CREATE_COMPLETE, Status.CREATE_FAILED),
    Action.RESTART: Statuses(Status.UPDATE_IN_PROGRESS, Status.UPDATE_COMPLETE, Status.UPDATE_FAILED),
    Action.DELETE: Statuses(Status.DELETE_IN_PROGRESS, None, Status.DELETE_FAILED),
}


@dataclass(frozen=True)
class Event:
    time: datetime
    message: str


@dataclass(frozen=True, kw_only=True)
class Operation:
    uuid: str
    cluster_id: str
    cluster_name: str
    project_id: str
    user_id: str | None  # None when Moorage started it by itself.
    action: Action
    timeout_seconds: int
    created_at: datetime
    parameters: Mapping[str, str] = field(default_factory=dict)
    state: State = State.QUEUED
    reason: str | None = None
    bytes_done: int | None = None
    bytes_total: int | None = None
    cancel_requested: bool = False
    started_at: datetime | None = None
    finished_at: datetime | None = None
