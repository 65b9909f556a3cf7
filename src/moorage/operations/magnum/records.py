"""Turns Magnum's rows into our records. Pure."""

import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import fields
from datetime import UTC, datetime
from typing import Any

from moorage.model import versions
from moorage.model.cluster import DEFAULT_TIMEOUT_MINUTES, MASTER_ROLE, Cluster, NodeGroup
from moorage.model.errors import InvalidError
from moorage.model.lookup import as_uuid
from moorage.model.node_settings import Taint
from moorage.model.provenance import INHERITED, Maker, Provenance
from moorage.model.quota import Quota
from moorage.model.status import Status
from moorage.model.template import Template, TemplateSpec

Row = Mapping[str, Any]
CLUSTER_API, HEAT, OLD_HEAT = "cluster_api", "heat", "magnum_heat"
_FLAGS = ("floating_ip_enabled", "master_lb_enabled", "registry_enabled", "tls_disabled", "public", "hidden")
_CLUSTER_FIELDS = (
    *("uuid", "project_id", "user_id", "cluster_template_id", "keypair", "flavor_id", "master_flavor_id"),
    *("docker_volume_size", "fixed_network", "fixed_subnet", "discovery_url", "status_reason", "health_status"),
    *("stack_id", "api_address", "coe_version", "container_version"),
)
_GROUP_FIELDS = ("uuid", "cluster_id", "name", "role", "flavor_id", "docker_volume_size", "stack_id", "version")


def template_of(row: Row, version_of_image: str | None) -> Template:
    spec = {item.name: row[item.name] for item in fields(TemplateSpec) if row.get(item.name) is not None}
    labels = _texts(row, "labels")
    version = (_version(labels.get("kube_tag")) or version_of_image) if row["coe"] == "kubernetes" else None
    spec |= {name: bool(spec[name]) for name in _FLAGS if name in spec}
    spec.update(labels=labels, driver=driver_of(row))
    return Template(
        **spec,
        uuid=row["uuid"],
        cluster_distro=row["cluster_distro"] or "",
        coe_version=version,
        project_id=row["project_id"],
        user_id=row["user_id"] or "",
        **_times(row),
    )


def driver_of(template: Row) -> str:
    """Ours for new clusters. Heat's driver knew these systems alone, and ran only Mesos on Ubuntu."""
    is_heats = template["coe"] != "kubernetes" or str(template["cluster_distro"]).startswith(("fedora", "coreos"))
    return HEAT if is_heats and not re.search("cluster_api|capi", template.get("driver") or "") else CLUSTER_API


def quota_of(row: Row) -> Quota:
    return Quota(project_id=row["project_id"], hard_limit=row["hard_limit"], **_times(row))


def cluster_of(row: Row, groups: Sequence[Row], template: Row, namespace_prefix: str) -> Cluster:
    """Raises InvalidError, with the reason, for one that must be left out."""
    if str(row["status"]) == "DELETE_COMPLETE":
        raise InvalidError("It has been deleted")
    if not row["status"] or row["status"].endswith("_IN_PROGRESS"):
        raise InvalidError(f"It is in the middle of a change ({row['status']}); import it once that has ended")
    for group in (item for item in groups if str(item["status"]).endswith("_IN_PROGRESS")):
        if not row["status"].endswith("_FAILED"):  # Magnum leaves the groups of a failed cluster as they were.
            raise InvalidError(f"Its node group {group['name']} is {group['status']}; import it once that has ended")
    groups = [item for item in groups if item["status"] != "DELETE_COMPLETE"]
    if sorted(item["role"] == MASTER_ROLE for item in groups if item["is_default"]) != [False, True]:
        raise InvalidError("It lacks one of its two default node groups")
    labels, provenance = _texts(row, "labels"), _provenance(row, template, namespace_prefix)
    version = (
        _version(labels.get("kube_tag")) or _version(row["coe_version"]) if template["coe"] == "kubernetes" else None
    )
    return Cluster(
        **_pick(row, _CLUSTER_FIELDS),
        name=row["name"] or row["uuid"],
        template_as_sent=row["cluster_template_id"],
        driver=OLD_HEAT if provenance.maker is Maker.HEAT else CLUSTER_API,
        imported_from=str(provenance),
        create_timeout=DEFAULT_TIMEOUT_MINUTES if row["create_timeout"] is None else row["create_timeout"],
        floating_ip_enabled=bool(row["floating_ip_enabled"]),
        master_lb_enabled=bool(row.get("master_lb_enabled")),
        labels=labels,
        status=_status(row["status"]),
        health_status_reason=_texts(row, "health_status_reason"),
        nodegroups=tuple(_group(item, row, template, version) for item in groups),
        **_times(row),
    )


def _group(row: Row, cluster: Row, template: Row, version: str | None) -> NodeGroup:
    is_known = row["status"] and not row["status"].endswith("_IN_PROGRESS")
    taints = (Taint(item["key"], item["effect"], item.get("value") or None) for item in _json(row, "node_taints") or ())
    return NodeGroup(
        **_pick(row, _GROUP_FIELDS),
        project_id=cluster["project_id"],
        node_count=row["node_count"] or 0,
        min_node_count=row["min_node_count"] or 0,
        max_node_count=row["max_node_count"],
        template_id=template["uuid"],
        image_id=row["image_id"] or template["image_id"],
        wanted_version=version,
        shape=INHERITED,
        labels=_texts(row, "labels"),
        node_labels=_texts(row, "node_labels"),
        node_taints=tuple(taints),
        node_addresses=tuple(filter(None, _json(row, "node_addresses") or ())),
        is_default=bool(row["is_default"]),
        status=_status(row["status"] if is_known else cluster["status"]),
        status_reason=row["status_reason"],
        **_times(row),
    )


def _provenance(row: Row, template: Row, namespace_prefix: str) -> Provenance:
    """Older releases do not record the driver, but each has its own way of making a stack_id."""
    name, driver = row["stack_id"] or "", template.get("driver") or ""
    if as_uuid(name) or (not name and driver_of(template) == HEAT):
        return Provenance(Maker.HEAT, "", name)
    if "cluster_api" in driver or ("helm" not in driver and re.fullmatch(r"kube-[a-z0-9]{5}", name)):
        return Provenance(Maker.TOPOLOGY, "magnum-system", name or row["uuid"])
    project = re.sub("[^a-z0-9]", "", row["project_id"].lower())
    return Provenance(Maker.HELM, f"{namespace_prefix}-{project}", name or row["uuid"])


def _status(word: str) -> Status:
    """Magnum passes on Heat's words for a check, a snapshot and the like."""
    return Status(word) if word in Status.__members__ else Status(f"UPDATE_{word.rpartition('_')[2]}")


def _version(text: str | None) -> str | None:
    return str(version) if (version := versions.parse(text)) else None


def _pick(row: Row, names: Sequence[str]) -> dict[str, Any]:
    return {name: row.get(name) for name in names}


def _json(row: Row, name: str) -> Any:
    try:
        return json.loads(row.get(name) or "null")
    except ValueError:
        raise InvalidError(f"The column {name} of the row {row['uuid']} is not JSON") from None


def _texts(row: Row, name: str) -> dict[str, str]:
    return {key: str(value) for key, value in (_json(row, name) or {}).items()}


def _times(row: Row) -> dict[str, Any]:
    created_at, updated_at = (row[name] and row[name].replace(tzinfo=UTC) for name in ("created_at", "updated_at"))
    return {"created_at": created_at or datetime.now(UTC), "updated_at": updated_at}
