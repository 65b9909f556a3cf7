"""What the server returns. `raw` holds the whole reply, with the fields that have no attribute."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields
from datetime import datetime
from typing import Any, TypeVar, dataclass_transform


@dataclass_transform(kw_only_default=True, frozen_default=True, field_specifiers=(field,))
@dataclass(frozen=True, kw_only=True)
class _Record:
    raw: Mapping[str, Any] = field(repr=False, compare=False)

    def __init_subclass__(cls) -> None:
        dataclass(frozen=True, kw_only=True)(cls)


class Template(_Record):
    uuid: str
    name: str
    coe: str
    image_id: str
    driver: str
    flavor_id: str | None
    master_flavor_id: str | None
    labels: Mapping[str, str]
    public: bool
    project_id: str
    created_at: datetime


class Cluster(_Record):
    uuid: str
    name: str
    cluster_template_id: str
    status: str
    status_reason: str | None
    health_status: str | None
    health_status_reason: Mapping[str, str]
    master_count: int
    node_count: int
    flavor_id: str | None
    master_flavor_id: str | None
    labels: Mapping[str, str]
    api_address: str | None
    coe_version: str | None
    master_addresses: list[str]
    node_addresses: list[str]
    project_id: str
    created_at: datetime

    @property
    def is_stopped(self) -> bool:
        return self.health_status_reason.get("api") == "stopped"


class NodeGroup(_Record):
    uuid: str
    name: str
    role: str
    node_count: int
    flavor_id: str | None
    image_id: str
    is_default: bool
    status: str
    min_node_count: int
    max_node_count: int | None
    node_labels: Mapping[str, str]
    node_taints: list[Mapping[str, str]]


class Node(_Record):
    name: str
    nodegroup: str
    state: str
    """ready, unhealthy, joining, draining or old."""
    version: str | None
    address: str | None


class Addons(_Record):
    name: str
    releases: list[str]
    manifest: str | None = field(repr=False)
    """None for a caller who may not change the template."""


class UpgradePlan(_Record):
    steps: list[str]
    obstacles: list[str]
    """These stop the upgrade, unless it is forced."""
    warnings: list[str]


class Federation(_Record):
    uuid: str
    name: str
    hostcluster_id: str
    member_ids: list[str]
    members: list[Mapping[str, Any]]
    """Each one's uuid, name, status, health_status and coe_version."""
    status: str
    status_reason: str | None
    health_status: str


class MemberPlan(_Record):
    cluster_id: str
    name: str
    wave: int
    error: str | None
    changes: list[Mapping[str, str]]
    """For a manifest: each release, with its action, reason and diff."""
    upgrade: UpgradePlan | None


class Quota(_Record):
    project_id: str
    hard_limit: int


class Stats(_Record):
    clusters: int
    nodes: int


class Service(_Record):
    host: str
    state: str
    """up or down."""
    report_count: int


class AuditEntry(_Record):
    created_at: datetime
    user_id: str
    project_id: str
    action: str
    subject: str | None
    outcome: str
    detail: str | None


class User(_Record):
    id: str
    name: str
    project_id: str
    project_name: str
    role: str


class Token(_Record):
    token: str = field(repr=False)
    expires_at: datetime


class AddedUser(User, Token):
    password: str = field(repr=False)


class Event(_Record):
    time: datetime
    message: str


class Operation(_Record):
    id: str
    cluster_id: str
    cluster_name: str
    action: str
    state: str
    """queued, running, succeeded, failed or cancelled."""
    paused: bool
    reason: str | None
    bytes_done: int | None
    bytes_total: int | None
    created_at: datetime
    finished_at: datetime | None
    events: tuple[Event, ...] = ()
    """Empty in a listing."""
    members: Sequence[Mapping[str, Any]] = ()
    """For a federation's: each member's name, wave, state, reason and operation_id."""


class Host(_Record):
    name: str
    address: str
    pool: str
    state: str
    """free, in use, to be cleaned, or unusable."""
    fingerprint: str
    cluster_id: str | None
    node: str | None
    problem: str | None
    warnings: Sequence[str]


class HostKey(_Record):
    address: str
    host_key: str
    fingerprint: str


class Pool(_Record):
    name: str
    hosts: int
    free: int
    projects: Sequence[str]
    """Those that it is lent to."""


class Snapshot(_Record):
    id: str
    cluster_id: str
    created_at: datetime
    cause: str
    coe_version: str | None
    size: int
    sha256: str


class Schedule(_Record):
    time_zone: str
    snapshot_cron: str | None
    keep_snapshots: int
    stop_cron: str | None
    start_cron: str | None
    maintenance_window: str | None


class Due(_Record):
    time: datetime
    cluster_id: str
    cluster_name: str
    action: str
    detail: str


Record = TypeVar("Record", bound=_Record)


def parse(kind: type[Record], reply: Mapping[str, Any]) -> Record:
    values = {item.name: reply[item.name] for item in fields(kind) if item.name in reply}
    for name in values.keys() & {"created_at", "finished_at", "expires_at", "time"}:
        values[name] = values[name] and datetime.fromisoformat(values[name])
    if "events" in values:
        values["events"] = tuple(parse(Event, event) for event in values["events"])
    if values.get("upgrade"):
        values["upgrade"] = parse(UpgradePlan, values["upgrade"])
    return kind(raw=reply, **values)
