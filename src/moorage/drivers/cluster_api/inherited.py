"""Shows the objects that one of Magnum's drivers made as if they were ours, without writing to any. Pure.

They keep their names for good. A group's owner is found under the name that we would have given it, and a machine that
we did not make gets the revision of an inherited group, so that it is outdated by the first upgrade and not before.
"""

import re
from collections.abc import Mapping
from typing import Any

from moorage.drivers.cluster_api import names
from moorage.drivers.contract import Cluster, NodeGroup
from moorage.kube.objects import Object, dig
from moorage.model.provenance import INHERITED

Items = Mapping[tuple[str, str], Object]
_IN_TOPOLOGY = f"topology.{names.CORE}/deployment-name"
_OF_DEPLOYMENT, _OF_CONTROL_PLANE = f"{names.CORE}/deployment-name", f"{names.CORE}/control-plane"


def as_ours(cluster: Cluster, items: Items) -> Items:
    whole, found, owners = items.get(("Cluster", names.of_cluster(cluster)), {}), dict(items), {}
    for key, item in items.items():
        if key[0] == "OpenStackCluster":
            found[key[0], names.of_cluster(cluster)] = found.pop(key)
        elif group := _group_owned(cluster, item):
            del found[key]
            owners[_OF_CONTROL_PLANE if group.is_master else key[1]] = group, item
            found[key[0], names.of_group(cluster, group)] = _with_group(_as_wanted(item, whole, group), group)
    for key, item in items.items():
        labels = item["metadata"].get("labels", {})
        group, owner = owners.get(
            _OF_CONTROL_PLANE if _OF_CONTROL_PLANE in labels else labels.get(_OF_DEPLOYMENT), (None, {})
        )
        if group and key[0] in ("Machine", "MachineSet"):
            found[key] = _with_group(item, group)
        server = ("OpenStackMachine", dig(item, "spec", "infrastructureRef", "name"))
        if group and key[0] == "Machine" and server in items and not _is_ours(items[server]):
            model = model_of(owner) if group.is_inherited else INHERITED
            facts = [{"key": names.REVISION, "value": f"{INHERITED}-0"}, {"key": names.MODEL, "value": model}]
            found[server] = {**items[server], "spec": {**items[server]["spec"], "serverMetadata": facts}}
    return found


def model_of(owner: Object) -> str | None:
    """The name of the templates that a live KubeadmControlPlane or MachineDeployment makes machines from."""
    template = dig(owner, "spec", "machineTemplate") or dig(owner, "spec", "template")
    return str(template["spec"]["infrastructureRef"]["name"]) if template else None


def place_in(topology: Object, group: NodeGroup) -> dict[str, Any] | None:
    """The part of a Cluster's topology that decides the group's size."""
    if group.is_master:
        return topology.get("controlPlane")
    return next(
        (item for item in dig(topology, "workers", "machineDeployments", default=()) if item["name"] == group.name),
        None,
    )


def fitted(item: Object, live: Object) -> Object:
    """Ours, under the name that `live` has, and with the selector by which it knows its old machines."""
    if not live or live["metadata"]["name"] == item["metadata"]["name"]:
        return item
    spec = dict(item["spec"])
    if selector := live["spec"].get("selector"):
        labels = {**spec["template"]["metadata"]["labels"], **selector["matchLabels"]}
        spec |= {"selector": selector, "template": {**spec["template"], "metadata": {"labels": labels}}}
    return {**item, "metadata": {**item["metadata"], "name": live["metadata"]["name"]}, "spec": spec}


def _group_owned(cluster: Cluster, item: Object) -> NodeGroup | None:
    if item["kind"] != "MachineDeployment":
        return cluster.masters if item["kind"] == "KubeadmControlPlane" else None
    name, labels = item["metadata"]["name"], item["metadata"].get("labels", {})
    for group in cluster.workers:
        in_chart = re.sub("[^a-z0-9]+", "-", f"{names.of_cluster(cluster)}-{group.name}".lower())[:63].strip("-")
        is_magnums = names.GROUP_LABEL not in labels and (labels.get(_IN_TOPOLOGY) == group.name or name == in_chart)
        if is_magnums or labels.get(names.GROUP_LABEL) == group.uuid:
            return group
    return None


def _as_wanted(owner: Object, whole: Object, group: NodeGroup) -> Object:
    """A topology's controller passes a new count on a moment later, and until then the group must not look complete."""
    place = place_in(dig(whole, "spec", "topology", default={}), group) or {}
    return {**owner, "spec": {**owner["spec"], "replicas": place["replicas"]}} if "replicas" in place else owner


def _with_group(item: Object, group: NodeGroup) -> Object:
    labels = {**item["metadata"].get("labels", {}), names.GROUP_LABEL: group.uuid}
    return {**item, "metadata": {**item["metadata"], "labels": labels}}


def _is_ours(server: Object) -> bool:
    return any(entry["key"] == names.REVISION for entry in dig(server, "spec", "serverMetadata", default=()))
