"""An operation is one accepted request that takes time; its events say what it did."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime
from enum import StrEnum
from typing import Any


class State(StrEnum):
    QUEUED = "queued"
    RUNNING = "running"
    SUCCEEDED = "succeeded"
    FAILED = "failed"
    CANCELLED = "cancelled"

    @property
    def finished(self) -> bool:
        return self not in (State.QUEUED, State.RUNNING)


@dataclass(frozen=True)
class Event:
    time: datetime
    message: str


@dataclass(frozen=True, kw_only=True)
class Operation:
    uuid: str
    cluster_id: str
    """For a federation's operation, this and the name are the federation's."""
    cluster_name: str
    project_id: str
    user_id: str | None  # None when Moorage started it by itself.
    action: str
    """The name of its kind."""
    timeout_seconds: int
    created_at: datetime
    nodegroups: tuple[str, ...] = ()
    """The UUIDs of the groups that it brings to their spec."""
    parameters: Mapping[str, Any] = field(default_factory=dict)
    """As stored. Only its kind reads them."""
    request_id: str | None = None
    trace_parent: str | None = None
    state: State = State.QUEUED
    reason: str | None = None
    bytes_done: int | None = None
    bytes_total: int | None = None
    superseded: bool = False
    """A delete has cancelled it, and the statuses are that delete's."""
    cancel_requested: bool = False
    paused: bool = False
    started_at: datetime | None = None
    finished_at: datetime | None = None
    damage: str | None = None
    """Why its row cannot be read whole."""

    @property
    def withdrawn(self) -> bool:
        """It was cancelled before it started, and so has changed nothing."""
        return self.state is State.CANCELLED and self.started_at is None and not self.superseded
