"""Changes the groups that one of Magnum's drivers made, and at their first upgrade makes them ours.

Until then a group's size is changed where that driver kept it, and nothing else of it is touched.
Each function may be cut short and called again.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

from moorage.drivers.cluster_api import groups, inherited, names, rollout, status
from moorage.drivers.cluster_api.cache import Objects, is_deleting
from moorage.drivers.cluster_api.groups import Blueprint
from moorage.drivers.cluster_api.management import Management
from moorage.drivers.contract import Cluster, InvalidError, MoorageError, NodeGroup, Target, UnavailableError
from moorage.kube.api import KNOWN, Api, Resource
from moorage.kube.objects import Object, condition, dig
from moorage.model import autoscaling

# In the cluster's state: the Cluster while it is being made again, and by UUID each group's spec from before.
_REMAKING, _BEFORE = "cluster_without_topology", "specs_from_magnum"
_WAS_UP = "moorage/control-plane-was-initialized"
_FINALIZER = f"cluster.{names.CORE}"
_CLUSTERS = Resource(f"{names.CORE}/v1beta2", "Cluster", "clusters")


def check_upgrade(objects: Objects, cluster: Cluster) -> None:
    spec = dig(status.owner(objects, cluster, cluster.masters), "spec", "kubeadmConfigSpec", default={})
    flags = {item["name"] for item in dig(spec, "clusterConfiguration", "apiServer", "extraArgs", default=())}
    if cluster.masters.is_inherited and "encryption-provider-config" in flags:
        raise InvalidError("Its masters encrypt Secrets with a key that Moorage's masters would not have")


def resize(management: Management, objects: Objects, target: Target, group: NodeGroup) -> None:
    cluster = target.cluster
    if not (live := status.owner(objects, cluster, group)):
        if group.status.deleting:
            return
        raise MoorageError(
            f"The management cluster has no {names.owner_kind(group)} for {group.name} in {names.namespace(cluster)}; "
            "see whether cluster_api_kubeconfig names the one that Magnum used"
        )
    before = target.state.read().get(_BEFORE, {}).get(group.uuid)
    if before and inherited.model_of(live) != inherited.model_of({"spec": before}):  # Its first upgrade is undone.
        management.replace(live, lambda item: item.update(spec={**before, "replicas": item["spec"]["replicas"]}))
    current, count = status.members(objects, group), group.node_count
    chosen = rollout.mark_chosen(management, current, group)
    if groups.MOST in live["metadata"].get("annotations", {}) and not group.status.deleting:
        count = _set_bounds(management, objects, cluster, group)
    rollout.set_replicas(management, objects, cluster, group, count)
    rollout.pause(management, live, paused=False)
    for member in (*chosen, *(item for item in current if item.fault and not item.joined)):
        management.delete(member.machine)


def leave_topology(management: Management, objects: Objects, cluster: Cluster, group: NodeGroup) -> None:
    """Takes the group out of the Cluster's topology, whose controller would otherwise make it again."""

    def remove(item: dict[str, Any]) -> None:
        workers = item["spec"]["topology"]["workers"]
        workers["machineDeployments"] = [
            entry for entry in workers["machineDeployments"] if entry["name"] != group.name
        ]
        if not workers["machineDeployments"]:
            del item["spec"]["topology"]["workers"]

    whole = objects.get("Cluster", names.of_cluster(cluster))
    if inherited.place_in(dig(whole, "spec", "topology", default={}), group):
        management.replace(whole, remove)


def convert(management: Management, objects: Objects, plan: Blueprint) -> None:
    """Gives an owner that is still Magnum's our whole spec in one write, so that its machines are replaced once."""
    target, group = plan.target, plan.group
    live = status.owner(objects, target.cluster, group)
    if not live or str(inherited.model_of(live)).startswith(names.prefix_of_groups(target.cluster)):
        return
    drop_topology(management, target)
    if group.is_master:  # Ours takes its place, under the same name.
        management.delete_unwatched(
            KNOWN["Deployment"], names.namespace(target.cluster), f"{names.of_cluster(target.cluster)}-autoscaler"
        )
    target.state.update(lambda state: state.setdefault(_BEFORE, {}).setdefault(group.uuid, live["spec"]))
    management.apply(plan.machine_template(), objects.get("OpenStackMachineTemplate", plan.model))
    if not group.is_master:
        management.apply(plan.config_template(), objects.get("KubeadmConfigTemplate", plan.model))
    for check in objects.all("MachineHealthCheck"):
        selected = check["spec"]["selector"].get("matchLabels", {}).items()
        machines = (member.machine["metadata"]["labels"].items() for member in status.members(objects, group))
        if names.CLUSTER_LABEL not in check["metadata"]["labels"] and any(selected <= labels for labels in machines):
            management.delete(check)
    ours = inherited.fitted(
        plan.control_plane({}) if group.is_master else plan.deployment(live["spec"]["replicas"]), live
    )
    management.replace(live, partial(_take_spec, ours))


def drop_topology(management: Management, target: Target, *, only_finishing: bool = False) -> None:
    """No Cluster may lose its topology, so it is made again without, as `clusterctl move` makes one again elsewhere.

    Paused, and deleted without its dependants, it takes nothing with it. Raises UnavailableError until that is done.
    """
    place = names.namespace(target.cluster), names.of_cluster(target.cluster)
    live, copy = management.fetch("Cluster", *place), target.state.read().get(_REMAKING)
    if only_finishing and not copy:
        return
    if live and "topology" in live["spec"]:
        target.state.update(lambda state: state.setdefault(_REMAKING, _without_topology(live)))
        _orphan(management, live)
    elif not live and copy:
        management.call(lambda api: api.send("POST", _CLUSTERS.path(place[0]), copy))
    elif not copy:
        return
    elif (
        only_finishing
        or dig(live, "status", "initialization", "controlPlaneInitialized")
        or not copy["metadata"]["annotations"].get(_WAS_UP)
    ):
        target.state.update(lambda state: state.pop(_REMAKING, None))
        return
    raise UnavailableError("The cluster is being taken out of its ClusterClass")


def _orphan(management: Management, live: Object) -> None:
    async def delete(api: Api) -> None:
        options = {"propagationPolicy": "Orphan", "preconditions": {"uid": live["metadata"]["uid"]}}
        await api.send("DELETE", _CLUSTERS.path(live["metadata"]["namespace"], live["metadata"]["name"]), options)

    if not live["spec"].get("paused"):
        management.patch(live, {"spec": {"paused": True}})
    elif not is_deleting(live):
        if condition(live, "Paused").get("status") == "True":
            management.call(delete)
    elif _FINALIZER in (finalizers := live["metadata"].get("finalizers", [])) and "orphan" not in finalizers:
        # Only now, since its controller puts it back on one that is not being deleted.
        management.patch(live, {"metadata": {"finalizers": [item for item in finalizers if item != _FINALIZER]}})


def _without_topology(live: Object) -> Object:
    metadata = {key: live["metadata"][key] for key in ("name", "namespace", "labels") if key in live["metadata"]}
    metadata["labels"] = {
        key: text for key, text in metadata.get("labels", {}).items() if not key.startswith("topology.")
    }
    was_up = dig(live, "status", "initialization", "controlPlaneInitialized")
    metadata["annotations"] = {_WAS_UP: "true"} if was_up else {}
    spec = {key: value for key, value in live["spec"].items() if key not in ("topology", "paused")}
    return {"apiVersion": live["apiVersion"], "kind": "Cluster", "metadata": metadata, "spec": spec}


def _take_spec(ours: Object, item: dict[str, Any]) -> None:
    """What kubeadm has set up the cluster with, and we do not name, cannot change: etcd's folder, for one."""
    spec = dict(ours["spec"])
    if config := spec.get("kubeadmConfigSpec"):
        before = dig(item, "spec", "kubeadmConfigSpec", "clusterConfiguration", default={})
        lasting = {
            key: value for key, value in before.items() if key not in ("apiServer", "controllerManager", "scheduler")
        }
        spec["kubeadmConfigSpec"] = {**config, "clusterConfiguration": lasting | config["clusterConfiguration"]}
    item["spec"] = spec
    item["metadata"]["labels"] = {**item["metadata"].get("labels", {}), **ours["metadata"]["labels"]}


def _set_bounds(management: Management, objects: Objects, cluster: Cluster, group: NodeGroup) -> int:
    """For the autoscaler that Magnum's driver runs. Returns the group's count, moved within them."""
    live, whole = status.owner(objects, cluster, group), objects.get("Cluster", names.of_cluster(cluster))
    fewest, most = group.min_node_count, (autoscaling.bounds(group) or (0, 0))[1] or group.max_node_count
    most = most or int(live["metadata"]["annotations"][groups.MOST])
    wanted = {groups.FEWEST: str(fewest), groups.MOST: str(most)}

    def annotate(find: Callable[[Any], Any], item: Any) -> None:
        find(item).setdefault("metadata", {}).setdefault("annotations", {}).update(wanted)

    if inherited.place_in(dig(whole, "spec", "topology", default={}), group):
        management.replace(whole, partial(annotate, lambda item: inherited.place_in(item["spec"]["topology"], group)))
    else:
        management.replace(live, partial(annotate, lambda item: item))
    return min(max(int(live["spec"].get("replicas", group.node_count)), fewest), most)
