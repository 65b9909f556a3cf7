"""ClusterProfile objects: SIG Multicluster's inventory of clusters (KEP-4322). They hold no credential."""

from collections.abc import Sequence
from datetime import UTC, datetime
from typing import Any

from moorage.kube import background
from moorage.kube.api import KNOWN, MERGE_PATCH, Api, KubeError, Resource, ask
from moorage.kube.connection import Access
from moorage.kube.objects import Object, condition, dig
from moorage.model.cluster import Cluster
from moorage.model.errors import MoorageError, NotFoundError, UnavailableError
from moorage.model.federation import Federation
from moorage.model.node_settings import host_label
from moorage.util.retry import Backoff

NAMESPACE = "moorage-federation"
_GROUP, _VERSION, _MANAGER = "multicluster.x-k8s.io", "v1alpha1", "moorage"
_PROFILES = Resource(f"{_GROUP}/{_VERSION}", "ClusterProfile", "clusterprofiles")
_MANAGER_LABEL, _FEDERATION_LABEL = "x-k8s.io/cluster-manager", "moorage/federation"
_HEALTHY = "ControlPlaneHealthy"
_PATIENCE_SECONDS = 30


def keep(access: Access, federation: Federation, members: Sequence[Cluster]) -> None:
    try:
        background.run(ask(access, lambda api: _keep(api, federation, members), _PATIENCE_SECONDS))
    except MoorageError as error:
        raise UnavailableError(f"The host cluster did not take the inventory: {error}") from None


async def _keep(api: Api, federation: Federation, members: Sequence[Cluster]) -> None:
    try:
        found, _ = await api.listing(_PROFILES, NAMESPACE, labelSelector=f"{_MANAGER_LABEL}={_MANAGER}")
    except KubeError as error:
        if error.status != 404:
            raise
        found = []
        if members:
            await _define(api)
    if members and not found:
        await api.apply({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": NAMESPACE}})
    live = {item["metadata"]["name"]: item for item in found}
    for member in members:
        wanted = _profile(federation, member)
        name = wanted["metadata"]["name"]
        item = live.pop(name, {})
        if item.get("spec") != wanted["spec"] or dig(item, "metadata", "labels", _FEDERATION_LABEL) != federation.uuid:
            item = await api.apply(wanted, _PROFILES)
        status = _status(member, item)
        if any(dig(item, "status", key) != value for key, value in status.items()):
            await api.send("PATCH", f"{_PROFILES.path(NAMESPACE, name)}/status", {"status": status}, media=MERGE_PATCH)
    for item in live.values():
        await api.delete(_PROFILES, item, dependants_first=False)


def _profile(federation: Federation, member: Cluster) -> dict[str, Any]:
    labels = {_MANAGER_LABEL: _MANAGER, _FEDERATION_LABEL: federation.uuid}
    name = f"{host_label(member.name, 50)}-{member.uuid[:8]}"
    return {
        "apiVersion": _PROFILES.api_version,
        "kind": _PROFILES.kind,
        "metadata": {"name": name, "namespace": NAMESPACE, "labels": labels},
        "spec": {"displayName": member.name, "clusterManager": {"name": _MANAGER}},
    }


def _status(member: Cluster, live: Object) -> dict[str, Any]:
    api = member.health_status_reason.get("api")
    state, reason = {None: ("Unknown", "NotChecked"), "ok": ("True", "ApiReady")}.get(api, ("False", "ApiNotReady"))
    before = condition(live, _HEALTHY)
    since = before["lastTransitionTime"] if before.get("status") == state else f"{datetime.now(UTC):%FT%TZ}"
    healthy = {"type": _HEALTHY, "status": state, "reason": reason, "message": api or "", "lastTransitionTime": since}
    facts = {
        "cluster.clusterset.k8s.io": member.uuid,
        "moorage/api-address": member.api_address,
        "moorage/driver": member.driver,
        "moorage/health": member.health_status,
        "moorage/node-count": str(member.node_count),
    }
    return {
        "conditions": [healthy, *(item for item in dig(live, "status", "conditions", default=()) if item != before)],
        "version": {"kubernetes": (member.coe_version or "").removeprefix("v")},
        "properties": [{"name": name, "value": value} for name, value in facts.items() if value],
    }


async def _define(api: Api) -> None:
    """Only where the cluster has no such definition. What we do not write ourselves is left open."""
    name, definitions = f"{_PROFILES.plural}.{_GROUP}", KNOWN["CustomResourceDefinition"]
    text, anything = {"type": "string"}, {"type": "object", "x-kubernetes-preserve-unknown-fields": True}
    manager = {"type": "object", "required": ["name"], "properties": {"name": text}}
    spec = {**anything, "required": ["clusterManager"], "properties": {"displayName": text, "clusterManager": manager}}
    schema = {"type": "object", "required": ["spec"], "properties": {"spec": spec, "status": anything}}
    columns = {
        "Cluster": ".spec.displayName",
        "Version": ".status.version.kubernetes",
        "Healthy": f'.status.conditions[?(@.type=="{_HEALTHY}")].status',
    }
    version = {
        "name": _VERSION,
        "served": True,
        "storage": True,
        "subresources": {"status": {}},
        "schema": {"openAPIV3Schema": schema},
        "additionalPrinterColumns": [{"name": key, "type": "string", "jsonPath": at} for key, at in columns.items()],
    }
    if await api.get(definitions, "", name) is None:
        names = {"kind": _PROFILES.kind, "plural": _PROFILES.plural}
        whole = {"group": _GROUP, "scope": "Namespaced", "names": names, "versions": [version]}
        await api.send("POST", definitions.path(), {"metadata": {"name": name}, "spec": whole})

    async def check_served() -> None:
        if not any(item.kind == _PROFILES.kind for item in await api.resources(_PROFILES.api_version)):
            raise NotFoundError(f"its definition of {name} does not serve {_VERSION}")

    await Backoff(longest=0.2, seconds=5).call_async(check_served, on=NotFoundError)
