"""Tells the controllers what a node group should be. Each function may be cut short and called again."""

from moorage.drivers.cluster_api import names, options, status
from moorage.drivers.cluster_api.cache import Objects
from moorage.drivers.cluster_api.groups import Blueprint
from moorage.drivers.cluster_api.inherited import model_of, place_in
from moorage.drivers.cluster_api.management import Management
from moorage.drivers.cluster_api.status import Member
from moorage.drivers.contract import Cluster, NodeGroup
from moorage.kube.objects import Object, dig

_DELETE_FIRST = f"{names.CORE}/delete-machine"
_WITHOUT_DRAIN = [f"machine.{names.CORE}/exclude-{what}" for what in ("node-draining", "wait-for-node-volume-detach")]
TEMPLATE_KINDS = ("OpenStackMachineTemplate", "KubeadmConfigTemplate")


def ensure(management: Management, objects: Objects, plan: Blueprint) -> None:
    cluster, group = plan.target.cluster, plan.group
    live, current = status.owner(objects, cluster, group), status.members(objects, group)
    if not objects.get("OpenStackMachineTemplate", plan.model):  # The provider lets none change.
        management.apply(plan.machine_template(), {})
    chosen = mark_chosen(management, current, group)
    if group.is_master:
        management.apply(plan.control_plane(live), live)
    else:
        management.apply(plan.config_template(), objects.get("KubeadmConfigTemplate", plan.model))
        management.apply(plan.deployment(_replicas(management, live, group)), live)
    pause(management, live, paused=False)
    # The annotation only sets the order of a shrink, and only within one MachineSet.
    for member in (*chosen, *(member for member in current if _is_in_the_way(member, plan.model))):
        management.delete(member.machine)

    check = objects.get("MachineHealthCheck", names.of_group(cluster, group))
    if plan.heals:
        management.apply(plan.health_check(), check)
    elif check:
        management.delete(check)
    in_use = {plan.model, model_of(live), *(member.made_with(names.MODEL) for member in current)}
    for template in objects.all(*TEMPLATE_KINDS, group=group.uuid):
        if template["metadata"]["name"] not in in_use:
            management.delete(template)


def mark_chosen(management: Management, current: list[Member], group: NodeGroup) -> list[Member]:
    """Returns those to delete once the group has its new count."""
    chosen = [member for member in current if member.name in group.nodes_to_remove and not member.leaving]
    for member in chosen:
        if _DELETE_FIRST not in dig(member.machine, "metadata", "annotations", default={}):
            management.patch(member.machine, {"metadata": {"annotations": {_DELETE_FIRST: "yes"}}})
    if not group.is_master:
        return chosen
    # Where the control plane shrinks, it removes them itself, one by one.
    keeps_its_size = sum(not member.leaving for member in current) == group.node_count > 1
    return chosen[:1] if keeps_its_size and not any(member.leaving for member in current) else []


def delete(management: Management, objects: Objects, group: NodeGroup) -> None:
    for kinds in (("MachineHealthCheck", "MachineDeployment"), TEMPLATE_KINDS):
        for item in objects.all(*kinds, group=group.uuid):
            management.delete(item)


def give_back(management: Management, objects: Objects, cluster: Cluster, group: NodeGroup) -> None:
    """With no node left to go to, a drain could never satisfy a disruption budget."""
    for member in status.members(objects, group):
        management.patch(member.machine, {"metadata": {"annotations": dict.fromkeys(_WITHOUT_DRAIN, "true")}})
    set_replicas(management, objects, cluster, group, 0)


def set_replicas(management: Management, objects: Objects, cluster: Cluster, group: NodeGroup, count: int) -> None:
    """Where a topology names the count, its controller would undo a change to the owner itself."""
    whole, live = objects.get("Cluster", names.of_cluster(cluster)), status.owner(objects, cluster, group)
    place = place_in(dig(whole, "spec", "topology", default={}), group) or {}
    if place.get("replicas", count) != count:
        management.replace(whole, lambda item: (place_in(item["spec"]["topology"], group) or {}).update(replicas=count))
    elif live and live["spec"].get("replicas") != count:
        management.patch(live, {"spec": {"replicas": count}})


def hold(management: Management, objects: Objects, cluster: Cluster, *, held: bool) -> None:
    """Not by pausing the Cluster, which would also stop healing, and machines half made or half drained.

    Only groups with machines to replace are paused. One whose rollout was cancelled stays so until its own next change.
    """
    for group in cluster.nodegroups:
        live = status.owner(objects, cluster, group)
        models = {item.made_with(names.MODEL) for item in status.members(objects, group)}
        if held and models - {model_of(live)}:
            pause(management, live, paused=True)
        elif not held and group.status.busy:
            pause(management, live, paused=False)
    if whole := objects.get("Cluster", names.of_cluster(cluster)):
        management.patch(whole, {"metadata": {"annotations": {status.HELD: "true" if held else None}}})


def pause(management: Management, owner: Object, *, paused: bool) -> None:
    if owner and status.is_paused(owner) != paused:
        if owner["kind"] == "MachineDeployment":
            management.patch(owner, {"spec": {"paused": paused}})
        else:
            management.patch(owner, {"metadata": {"annotations": {status.PAUSED: "true" if paused else None}}})


def _replicas(management: Management, live: Object, group: NodeGroup) -> int | None:
    """None leaves the count to the autoscaler, which never moves one that is outside its bounds."""
    if not (bounds := options.autoscaler_bounds(group)):
        return group.node_count
    count = dig(live, "spec", "replicas", default=group.node_count)
    within = min(max(count, bounds[0]), bounds[1])
    if "replicas" not in live.get("spec", {}) or within != count:
        return int(within)
    management.let_go_of_replicas(live)
    return None


def _is_in_the_way(member: Member, model: str) -> bool:
    """One that never became a node, and has failed or is no longer wanted. It would block a retry or a way back."""
    return not member.joined and bool(member.fault or member.made_with(names.MODEL) not in ("", model))
