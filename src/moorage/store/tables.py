"""Today's tables. A change here needs a migration; a test compares the two."""

from typing import Any

import sqlalchemy as sa

from moorage.model.cluster import Node
from moorage.model.node_settings import Taint
from moorage.model.operation import State
from moorage.model.snapshot import Cause
from moorage.model.status import Status
from moorage.store.column_types import Json, Prose, UtcTime, Word

metadata = sa.MetaData(
    naming_convention={
        "pk": "pk_%(table_name)s",
        "ix": "ix_%(table_name)s_%(column_0_N_name)s",
        "uq": "uq_%(table_name)s_%(column_0_N_name)s",
        "fk": "fk_%(table_name)s_%(column_0_name)s",
    }
)


def _required(kind: Any, *names: str) -> list[sa.Column[Any]]:
    return [sa.Column(name, kind, nullable=False) for name in names]


def _optional(kind: Any, *names: str) -> list[sa.Column[Any]]:
    return [sa.Column(name, kind) for name in names]


def _reference(name: str, to: str, on_delete: str = "CASCADE") -> sa.Column[str]:
    return sa.Column(name, sa.String, sa.ForeignKey(to, ondelete=on_delete), nullable=False, index=True)


def _owner(name: str, of: str, on_delete: str = "CASCADE") -> sa.Column[str]:
    """The key of a table that has at most one row for each of another's."""
    return sa.Column(name, sa.String, sa.ForeignKey(of, ondelete=on_delete), primary_key=True)


def _table(name: str, *items: sa.schema.SchemaItem, reuses_ids: bool = True) -> sa.Table:
    return sa.Table(name, metadata, *items, sqlite_autoincrement=not reuses_ids)


def _resource(name: str, *items: sa.schema.SchemaItem) -> sa.Table:
    """`id` gives the order of creation, and is never reused."""
    return _table(
        name,
        sa.Column("id", sa.Integer, primary_key=True),
        sa.Column("uuid", sa.String, nullable=False, unique=True),
        sa.Column("project_id", sa.String, nullable=False, index=True),
        *_required(UtcTime, "created_at"),
        *items,
        reuses_ids=False,
    )


projects = _table(
    "projects", sa.Column("id", sa.String, primary_key=True), sa.Column("name", sa.String, nullable=False, unique=True)
)

users = _table(
    "users",
    sa.Column("id", sa.String, primary_key=True),
    sa.Column("name", sa.String, nullable=False, unique=True),
    _reference("project_id", "projects.id"),
    *_required(sa.String, "role", "password_hash"),
)

failed_logins = _table(
    "failed_logins",
    sa.Column("id", sa.Integer, primary_key=True),
    sa.Column("subject", sa.String, nullable=False, index=True),
    sa.Column("time", UtcTime, nullable=False, index=True),
)

quotas = _table(
    "quotas",
    sa.Column("id", sa.Integer, primary_key=True),
    sa.Column("project_id", sa.String, nullable=False, unique=True),
    *_required(sa.Integer, "hard_limit"),
    *_required(UtcTime, "created_at"),
    *_optional(UtcTime, "updated_at"),
    reuses_ids=False,
)

heartbeats = _table(
    "heartbeats",
    sa.Column("id", sa.Integer, primary_key=True),
    sa.Column("host", sa.String, nullable=False, unique=True),
    *_optional(sa.String, "replica"),
    *_required(sa.String, "site"),
    *_required(sa.Boolean, "works"),
    *_required(sa.Integer, "report_count"),
    *_required(UtcTime, "created_at", "updated_at"),
)

# One row, sealed with the encryption key, so that a wrong key is noticed before anything is written with it.
key_check = _table("key_check", sa.Column("sealed", sa.String, primary_key=True))

audit = _resource(
    "audit",
    *_required(sa.String, "request_id", "user_id", "user_name", "action", "outcome"),
    *_required(Prose, "call"),
    *_optional(Prose, "subject", "detail"),
    sa.Index(None, "created_at"),
)

tokens = _table(
    "tokens",
    sa.Column("digest", sa.String, primary_key=True),
    _reference("user_id", "users.id"),
    *_required(UtcTime, "issued_at"),
    sa.Column("expires_at", UtcTime, nullable=False, index=True),
)

# Each lets a browser into the dashboard, once.
tickets = _table("tickets", sa.Column("digest", sa.String, primary_key=True), *_required(UtcTime, "expires_at"))

templates = _resource(
    "cluster_templates",
    sa.Column("name", sa.String, nullable=False, index=True),
    *_required(sa.String, "user_id", "coe", "image_id", "driver", "server_type", "cluster_distro", "network_driver"),
    *_optional(sa.String, "flavor_id", "master_flavor_id", "keypair_id", "volume_driver", "docker_storage_driver"),
    *_optional(sa.String, "external_network_id", "fixed_network", "fixed_subnet", "dns_nameserver"),
    *_optional(sa.String, "http_proxy", "https_proxy", "no_proxy", "insecure_registry", "tags", "coe_version"),
    *_optional(sa.Integer, "apiserver_port", "docker_volume_size"),
    *_required(sa.Boolean, "floating_ip_enabled", "master_lb_enabled", "registry_enabled", "tls_disabled"),
    *_required(sa.Boolean, "public", "hidden"),
    *_required(Json(), "labels"),
    *_optional(UtcTime, "updated_at"),
)

template_addons = _table(
    "template_addons", _owner("template_id", "cluster_templates.uuid"), *_required(sa.String, "sealed_package")
)

clusters = _resource(
    "clusters",
    sa.Column("name", sa.String, nullable=False, index=True),
    _reference("cluster_template_id", "cluster_templates.uuid", "RESTRICT"),
    *_required(sa.String, "user_id", "template_as_sent", "driver"),
    *_required(Word(Status), "status"),
    *_required(sa.Integer, "create_timeout"),
    *_optional(sa.String, "keypair", "flavor_id", "master_flavor_id", "fixed_network", "fixed_subnet"),
    *_optional(sa.String, "discovery_url", "health_status", "host", "imported_from"),
    *_optional(Prose, "status_reason", "snapshot_problem"),
    *_optional(UtcTime, "stopped_at"),
    *_optional(sa.String, "stack_id", "api_address", "coe_version", "container_version"),
    *_optional(sa.Integer, "docker_volume_size"),
    *_required(sa.Boolean, "floating_ip_enabled", "master_lb_enabled"),
    *_required(Json(), "labels", "health_status_reason"),
    *_optional(UtcTime, "updated_at"),
)

nodegroups = _resource(
    "nodegroups",
    _reference("cluster_id", "clusters.uuid"),
    _reference("template_id", "cluster_templates.uuid", "RESTRICT"),
    *_required(sa.String, "name", "role", "image_id", "shape"),
    *_required(Word(Status), "status"),
    *_required(sa.Integer, "node_count", "min_node_count", "key_stage"),
    *_optional(sa.Integer, "max_node_count", "docker_volume_size"),
    *_optional(sa.String, "flavor_id", "stack_id", "wanted_version", "version"),
    *_optional(Prose, "status_reason"),
    *_optional(UtcTime, "certified_at"),
    *_required(sa.Boolean, "is_default"),
    *_required(Json(), "labels", "node_labels"),
    *_required(Json(tuple), "nodes_to_remove", "node_addresses"),
    *_required(Json(lambda items: tuple(map(Taint._make, items))), "node_taints"),
    *_required(Json(lambda items: tuple(map(Node._make, items))), "nodes"),
    *_optional(UtcTime, "updated_at"),
    sa.UniqueConstraint("cluster_id", "name"),
)

cluster_keys = _table(
    "cluster_keys",
    sa.Column("id", sa.Integer, primary_key=True),
    _reference("cluster_id", "clusters.uuid"),
    *_required(sa.String, "purpose", "sealed_key"),
    *_required(sa.Integer, "generation"),
    *_optional(sa.String, "certificate"),
    *_optional(UtcTime, "expires_at"),
)

# These are not in cluster_keys, where the first release's replicas read any row but the service account's as a CA.
cluster_secrets = _table(
    "cluster_secrets",
    _owner("cluster_id", "clusters.uuid"),
    sa.Column("purpose", sa.String, primary_key=True),
    sa.Column("generation", sa.Integer, primary_key=True),
    *_required(sa.String, "sealed_key"),
)

snapshots = _resource(
    "snapshots",
    _reference("cluster_id", "clusters.uuid"),
    *_required(Word(Cause), "cause"),
    *_required(sa.String, "sha256", "location", "sealed_key"),
    *_required(sa.BigInteger, "size"),
    *_optional(sa.String, "coe_version"),
)

schedules = _table(
    "schedules",
    _owner("cluster_id", "clusters.uuid"),
    *_required(sa.String, "time_zone"),
    *_required(sa.Integer, "keep_snapshots"),
    *_optional(sa.String, "snapshot_cron", "stop_cron", "start_cron", "maintenance_window"),
    *_optional(UtcTime, "next_snapshot_at", "next_power_at"),
)

deferred_upgrades = _table(
    "deferred_upgrades",
    _owner("cluster_id", "clusters.uuid"),
    *_required(sa.String, "user_id", "template_name"),
    *_required(Json(), "parameters"),
    *_required(UtcTime, "created_at"),
    *_optional(sa.Integer, "timeout_minutes"),
    *_optional(Prose, "problem"),
)

cluster_credentials = _table(
    "cluster_credentials",
    sa.Column("id", sa.Integer, primary_key=True),
    _reference("cluster_id", "clusters.uuid"),
    *_required(sa.String, "cloud_id", "user_id", "sealed_secret"),
    reuses_ids=False,
)

# `version` counts the writes, each of which names the version that it replaces.
driver_state = _table(
    "driver_state",
    sa.Column("driver", sa.String, primary_key=True),
    *_required(sa.BigInteger, "version"),
    *_required(sa.String, "sealed"),
)

cluster_state = _table(
    "cluster_state",
    _owner("cluster_id", "clusters.uuid"),
    *_required(sa.BigInteger, "version"),
    *_required(sa.String, "sealed"),
)

# Operations outlive their cluster, so that a delete can be waited for and read afterwards.
operations = _resource(
    "operations",
    sa.Column("cluster_id", sa.String, nullable=False, index=True),
    sa.Column("state", Word(State), nullable=False, index=True),
    *_required(sa.String, "cluster_name"),
    *_required(sa.String, "action"),
    *_optional(sa.String, "user_id", "request_id", "trace_parent"),
    *_optional(Prose, "reason"),
    *_required(sa.Integer, "timeout_seconds"),
    *_required(Json(tuple), "nodegroups"),
    *_required(Json(), "parameters"),
    *_optional(sa.BigInteger, "bytes_done", "bytes_total"),
    *_required(sa.Boolean, "superseded", "cancel_requested", "paused"),
    *_optional(UtcTime, "started_at", "finished_at"),
    sa.Index(None, "project_id", "state"),
)

events = _table(
    "operation_events",
    sa.Column("id", sa.Integer, primary_key=True),
    _reference("operation_id", "operations.uuid"),
    *_required(UtcTime, "time"),
    *_required(Prose, "message"),
)

# What an operation needs that may hold passwords, such as a manifest.
payloads = _table("operation_payloads", _owner("operation_id", "operations.uuid"), *_required(sa.String, "sealed"))

federations = _resource(
    "federations",
    sa.Column("name", sa.String, nullable=False, index=True),
    *_required(sa.String, "user_id", "hostcluster_id"),
    *_required(Json(tuple), "member_ids"),
    *_required(Json(), "properties"),
    *_optional(UtcTime, "updated_at"),
)

# Hosts and members. The keys keep a cluster in one federation at most, and from being deleted while it is.
joined_clusters = _table(
    "joined_clusters",
    _owner("cluster_id", "clusters.uuid", "RESTRICT"),
    _reference("federation_id", "federations.uuid"),
)

federation_manifests = _table(
    "federation_manifests", _owner("federation_id", "federations.uuid"), *_required(sa.String, "sealed")
)

# The templates and quotas that came from Magnum, so that an undo takes those and no others.
imports = _table("imports", *(sa.Column(name, sa.String, primary_key=True) for name in ("kind", "key")))
