"""A federation is a host cluster, which holds the inventory, and member clusters, all of one project."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime

from moorage.model.cluster import Cluster
from moorage.model.operation import Operation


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
    status: str

    @property
    def health_status_reason(self) -> dict[str, str]:
        return {item.name: item.health_status or "UNKNOWN" for item in (self.host, *self.members)}

    @property
    def health_status(self) -> str:
        found = {item.health_status or "UNKNOWN" for item in (self.host, *self.members)}
        return next(status for status in ("UNHEALTHY", "UNKNOWN", "HEALTHY") if status in found)
