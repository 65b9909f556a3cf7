"""A federation is a host cluster, which holds the inventory, and member clusters, all of one project."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime

from moorage.model.cluster import Cluster
from moorage.model.operation import Action, Operation, State

_STATUS_PREFIXES = {Action.CREATE_FEDERATION: "CREATE", Action.DELETE_FEDERATION: "DELETE"}


@dataclass(frozen=True, kw_only=True)
class Federation:
    uuid: str
    name: str
    project_id: str
    user_id: str
    hostcluster_id: str
    member_ids: tuple[str, ...]
    """In the order of joining. The host is one only if it is listed."""
    properties: Mapping[str, str]
    created_at: datetime
    updated_at: datetime | None = None


@dataclass(frozen=True, kw_only=True)
class FederationView:
    federation: Federation
    host: Cluster
    members: Sequence[Cluster]
    operation: Operation
    """The one under way, or else the last. The federation's status is this one's."""

    @property
    def status(self) -> str:
        state = self.operation.state
        ending = "IN_PROGRESS" if not state.finished else "COMPLETE" if state is State.SUCCEEDED else "FAILED"
        return f"{_STATUS_PREFIXES.get(self.operation.action, 'UPDATE')}_{ending}"

    @property
    def health_status_reason(self) -> dict[str, str]:
        return {item.name: item.health_status or "UNKNOWN" for item in (self.host, *self.members)}

    @property
    def health_status(self) -> str:
        found = {item.health_status or "UNKNOWN" for item in (self.host, *self.members)}
        return next(status for status in ("UNHEALTHY", "UNKNOWN", "HEALTHY") if status in found)
