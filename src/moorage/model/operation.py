"""An operation is one accepted request that takes time; its events say what it did."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime
from enum import StrEnum
from typing import Any


class Action(StrEnum):
    CREATE = "create"
    UPDATE = "update"
    RESIZE = "resize"
    UPGRADE = "upgrade"
    ROLLBACK = "rollback"
    CREATE_NODEGROUP = "create-nodegroup"
    UPDATE_NODEGROUP = "update-nodegroup"
    DELETE_NODEGROUP = "delete-nodegroup"
    ROTATE_CREDENTIAL = "rotate-credential"
    ROTATE_CA = "rotate-ca"
    RENEW_CERTIFICATES = "renew-certificates"
    RESTART = "restart"
    HEAL = "heal"
    LOAD_IMAGE = "load-image"
    APPLY = "apply"
    DELETE = "delete"
    CREATE_FEDERATION = "create-federation"
    UPDATE_FEDERATION = "update-federation"
    APPLY_FEDERATION = "apply-federation"
    UPGRADE_FEDERATION = "upgrade-federation"
    DELETE_FEDERATION = "delete-federation"

    @property
    def is_federal(self) -> bool:
        """Then the operation's cluster_id and cluster_name are a federation's."""
        return self.endswith("-federation")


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
    cluster_name: str
    project_id: str
    user_id: str | None  # None when Moorage started it by itself.
    action: Action
    timeout_seconds: int
    created_at: datetime
    nodegroups: tuple[str, ...] = ()
    """The UUIDs of the groups that it brings to their wanted state."""
    parameters: Mapping[str, Any] = field(default_factory=dict)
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
