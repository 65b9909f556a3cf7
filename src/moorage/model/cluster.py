"""Clusters and their node groups. Node counts live in the groups alone."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from datetime import datetime
from typing import Any, Literal, NamedTuple

from moorage.model.errors import NotFoundError
from moorage.model.lookup import as_uuid
from moorage.model.node_settings import Taint
from moorage.model.provenance import INHERITED, Provenance
from moorage.model.status import Status

MASTER_ROLE = "master"
WORKER_ROLE = "worker"
DEFAULT_WORKER = f"default-{WORKER_ROLE}"
DEFAULT_TIMEOUT_MINUTES = 60


@dataclass(frozen=True, kw_only=True)
class ClusterRequest:
    """A field left as None takes the template's value."""

    cluster_template_id: str
    name: str | None = None
    master_count: int = 1
    node_count: int = 1
    create_timeout: int = DEFAULT_TIMEOUT_MINUTES
    keypair: str | None = None
    flavor_id: str | None = None
    master_flavor_id: str | None = None
    docker_volume_size: int | None = None
    fixed_network: str | None = None
    fixed_subnet: str | None = None
    floating_ip_enabled: bool | None = None
    master_lb_enabled: bool | None = None
    discovery_url: str | None = None
    labels: Mapping[str, str] | None = None
    merge_labels: bool = False


@dataclass(frozen=True, kw_only=True)
class NodeGroupRequest:
    """A field left as None takes the cluster's value."""

    name: str
    role: str = WORKER_ROLE
    node_count: int = 1
    min_node_count: int = 0
    max_node_count: int | None = None
    flavor_id: str | None = None
    image_id: str | None = None
    docker_volume_size: int | None = None
    labels: Mapping[str, str] | None = None
    merge_labels: bool = False
    node_labels: Mapping[str, str] = field(default_factory=dict)
    node_taints: tuple[Taint, ...] = ()


class Node(NamedTuple):
    """One machine, as last seen."""

    name: str
    state: Literal["ready", "old", "joining", "draining", "unhealthy"]
    version: str | None
    address: str | None
    has_fault: bool = False
    """Waiting will not bring it up."""


@dataclass(frozen=True, kw_only=True)
class NodeGroup:
    uuid: str
    cluster_id: str
    project_id: str
    name: str
    role: str
    node_count: int
    template_id: str
    """What its new nodes are made from. It is not the cluster's while an upgrade has yet to reach the group."""
    image_id: str
    wanted_version: str | None
    """The version that `image_id` runs, such as v1.34.3."""
    shape: str
    """A digest of what shapes a node. It is stored, so that a new release of Moorage replaces none."""
    flavor_id: str | None
    docker_volume_size: int | None
    labels: Mapping[str, str]
    is_default: bool
    status: Status
    created_at: datetime
    id: int | None = None
    key_stage: int = 0
    min_node_count: int = 0
    max_node_count: int | None = None
    node_labels: Mapping[str, str] = field(default_factory=dict)
    node_taints: tuple[Taint, ...] = ()
    nodes_to_remove: tuple[str, ...] = ()
    """The names of machines that must go, until they have."""
    certified_at: datetime | None = None
    """When the oldest of its nodes' certificates was made."""
    nodes: tuple[Node, ...] = ()
    node_addresses: tuple[str, ...] = ()
    stack_id: str | None = None
    version: str | None = None
    """The oldest version that its nodes run."""
    status_reason: str | None = None
    updated_at: datetime | None = None

    @property
    def is_master(self) -> bool:
        return self.role == MASTER_ROLE

    @property
    def is_inherited(self) -> bool:
        return self.shape.startswith(INHERITED)

    @property
    def spec(self) -> "NodeGroup":
        """Without its status and what is observed, so that only a change of spec makes it differ."""
        observed: dict[str, Any] = dict.fromkeys(("certified_at", "stack_id", "version", "status_reason", "updated_at"))
        return replace(self, nodes=(), node_addresses=(), status=Status.UPDATE_IN_PROGRESS, **observed)

    @property
    def revision(self) -> str:
        """What a machine that is made now reports. One that reports another is outdated. It fits a label."""
        return f"{self.shape}-{self.key_stage}"


@dataclass(frozen=True, kw_only=True)
class Cluster:
    uuid: str
    name: str
    project_id: str
    user_id: str
    cluster_template_id: str
    template_as_sent: str
    """The name or UUID that the request gave for its template."""
    driver: str
    create_timeout: int
    keypair: str | None
    flavor_id: str | None
    master_flavor_id: str | None
    docker_volume_size: int | None
    fixed_network: str | None
    fixed_subnet: str | None
    floating_ip_enabled: bool
    master_lb_enabled: bool
    discovery_url: str | None
    labels: Mapping[str, str]
    status: Status
    created_at: datetime
    nodegroups: tuple[NodeGroup, ...]
    host: str | None = None
    """For a driver whose machines are all on one host, that host. Only a replica there can work on the cluster."""
    status_reason: str | None = None
    health_status: str | None = None
    health_status_reason: Mapping[str, str] = field(default_factory=dict)
    stack_id: str | None = None
    api_address: str | None = None
    coe_version: str | None = None
    container_version: str | None = None
    imported_from: str | None = None
    """A `Provenance`, as text."""
    stopped_at: datetime | None = None
    """When its stop was accepted. Accepting a start clears it."""
    snapshot_problem: str | None = None
    """Why its last snapshot failed, or that one is overdue."""
    updated_at: datetime | None = None

    @property
    def provenance(self) -> Provenance | None:
        return Provenance.parse(self.imported_from) if self.imported_from else None

    @property
    def masters(self) -> NodeGroup:
        return next(group for group in self.nodegroups if group.is_master)

    @property
    def workers(self) -> tuple[NodeGroup, ...]:
        return tuple(group for group in self.nodegroups if not group.is_master)

    @property
    def default_workers(self) -> NodeGroup:
        return next(group for group in self.workers if group.is_default)

    def group(self, reference: str) -> NodeGroup:
        uuid = as_uuid(reference)
        for group in self.nodegroups:
            if group.uuid == uuid if uuid else group.name == reference:
                return group
        raise NotFoundError(f"The cluster {self.name} has no node group {reference!r}")

    def with_group(self, changed: NodeGroup) -> "Cluster":
        groups = tuple(changed if group.uuid == changed.uuid else group for group in self.nodegroups)
        return replace(self, nodegroups=groups)

    @property
    def master_count(self) -> int:
        return self.masters.node_count

    @property
    def node_count(self) -> int:
        return sum(group.node_count for group in self.workers)
