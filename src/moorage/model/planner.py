"""Chooses an operation's next step from what is wanted and what is observed.

Planners keep no memory: after a crash the same observation gives the same step, and every step is
safe to repeat. `Done` is the only way to `*_COMPLETE`, so this file defines "usable".
"""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace

from moorage.model import roster, steps
from moorage.model.cluster import Cluster
from moorage.model.node_settings import NODEGROUP_LABEL, UNCONFIGURED, managed_names
from moorage.model.observation import KubeView, Machine, NodeView, Observation
from moorage.model.roster import Roster
from moorage.model.steps import Step, Wait


def plan(cluster: Cluster, seen: Observation, kube: KubeView | None, *, groups: Collection[str], fresh: bool) -> Step:
    """The next step towards a usable cluster whose `groups` (by UUID) are as wanted.

    `kube` is None until there is an address to ask. A cluster that is not `fresh` belongs to its users:
    their cordons, and their changes to the add-ons, are not ours to undo or to wait for.
    """
    rosters = [
        roster.draw_up(group, seen.machines, kube.nodes if kube else {}, in_hand=group.uuid in groups)
        for group in (cluster.masters, *cluster.workers)
    ]
    return next(_things_to_do(rosters, seen, kube, fresh=fresh), steps.Done())


def plan_delete(cluster: Cluster, seen: Observation) -> Step:
    for group in (*cluster.workers, cluster.masters):
        if any(machine.nodegroup == group.name for machine in seen.machines):
            return steps.DeleteNodeGroup(group)
    return steps.DeleteInfrastructure() if seen.exists else steps.Done()


def _things_to_do(rosters: list[Roster], seen: Observation, kube: KubeView | None, *, fresh: bool) -> Iterator[Step]:
    """In order. Only the first is taken, so each line may assume that the ones above it found nothing."""
    awaited = [machine for item in rosters if item.awaited for machine in item.staying]
    yield from (steps.Fail(f"{machine.name}: {machine.fault}") for machine in awaited if machine.fault)
    if not seen.infrastructure_ready:
        yield steps.EnsureInfrastructure()
    # Workers start while the masters still boot: the API server's start hides theirs.
    api_answers = not seen.has_kubernetes or bool(kube and not kube.api_error)
    for item in rosters:
        yield from _start_machines(item, kube, api_answers=api_answers)

    if not seen.has_kubernetes:
        yield from _booting(awaited)
        yield from (steps.DeleteMachine(item.group, machine.name) for item in rosters for machine in item.leaving)
    elif kube is None:
        yield Wait("the API's address")
    elif kube.api_error:
        yield from _booting(awaited)
        yield Wait(f"the Kubernetes API ({kube.api_error})")
    else:
        yield from _in_kubernetes(rosters, awaited, seen, kube, fresh=fresh)
    yield from _booting(awaited)
    if seen.waiting_for:
        yield Wait(seen.waiting_for)


def _start_machines(item: Roster, kube: KubeView | None, *, api_answers: bool) -> Iterator[Step]:
    machines = (*item.staying, *item.leaving)
    if item.leaving or (item.group.status.busy and not item.in_hand):
        if not api_answers:
            # Only Kubernetes can say who should go, and it may need every master for its quorum.
            if item.group.is_master and not all(machine.running for machine in machines):
                yield steps.EnsureNodeGroup(replace(item.group, node_count=len(machines)))
            return
        if not item.in_hand:
            return
    yield from (_delete(item, machine, kube) for machine in item.leaving if not machine.running)
    if len(item.staying) < item.wanted or not all(machine.running for machine in item.staying):
        yield steps.EnsureNodeGroup(replace(item.group, node_count=item.wanted + len(item.leaving)))


def _in_kubernetes(
    rosters: list[Roster], awaited: list[Machine], seen: Observation, kube: KubeView, *, fresh: bool
) -> Iterator[Step]:
    if fresh and not kube.addons_installed:
        yield steps.InstallAddons()
    names = {machine.name for machine in seen.machines}
    for name, node in kube.nodes.items():
        if name not in names and NODEGROUP_LABEL in node.labels:
            yield steps.ForgetNode(name)
    for item in rosters:
        if item.in_hand:
            yield from _configure_nodes(item, kube)
        for machine in item.leaving:
            # Its pods already count as unavailable, and could never finish leaving.
            if machine.registers and (machine.name not in kube.nodes or kube.nodes[machine.name].obstacle):
                yield _delete(item, machine, kube)
    yield from _joining(awaited, seen, kube)
    if not kube.default_service_account:
        yield Wait("the default service account")

    masters = rosters[0]
    if masters.in_hand:
        for name, replicas in seen.addon_replicas.items():
            if kube.addon_replicas.get(name, replicas) != replicas:
                yield steps.ScaleAddon(name, replicas)
        # Once a master is cordoned, a pod that it has lost may have nowhere to go until the next scaling.
        if not any(kube.nodes[item.name].leaving for item in masters.leaving if item.registers):
            awaited_addons = [name for name in kube.unready_addons if fresh or name in seen.addon_replicas]
            yield from (Wait(f"the add-on {name}") for name in awaited_addons)
    for item in rosters:
        if item.leaving:
            yield from _booting(item.staying)
            yield from _shrink(item, kube)


def _configure_nodes(item: Roster, kube: KubeView) -> Iterator[Step]:
    for machine in item.staying:
        if node := kube.nodes.get(machine.name):
            taints = frozenset(taint._replace(value=taint.value or None) for taint in item.group.node_taints)
            step = steps.ConfigureNode(machine.name, {**item.group.node_labels, **machine.labels}, taints)
            if not _is_configured(node, step):
                yield step
            if node.leaving:
                yield steps.MarkLeaving(machine.name, leaving=False)


def _is_configured(node: NodeView, wanted: steps.ConfigureNode) -> bool:
    return (
        wanted.labels.items() <= node.labels.items()
        and wanted.taints <= node.taints
        and node.managed == managed_names(wanted.labels, wanted.taints)
        and UNCONFIGURED not in node.taints
    )


def _shrink(item: Roster, kube: KubeView) -> Iterator[Step]:
    """One machine goes at a time. Workers are all cordoned first, so that no pod moves twice."""
    first = item.leaving[0]
    if first.registers:
        for machine in item.leaving[: 1 if item.group.is_master else None]:
            if not kube.nodes[machine.name].leaving:
                yield steps.MarkLeaving(machine.name, leaving=True)
        if first.name not in kube.drains:
            yield steps.Drain(first.name)
        elif remaining := kube.drains[first.name]:
            yield Wait(remaining)
    yield _delete(item, first, kube)


def _delete(item: Roster, machine: Machine, kube: KubeView | None) -> Step:
    node = kube.nodes.get(machine.name) if kube else None
    return steps.DeleteMachine(item.group, machine.name, node.claims if node else ())


def _booting(machines: Sequence[Machine]) -> Iterator[Wait]:
    return (Wait(f"{item.waiting_for} on {item.name}", item.log_tail) for item in machines if item.waiting_for)


def _joining(machines: Sequence[Machine], seen: Observation, kube: KubeView) -> Iterator[Wait]:
    for machine in machines:
        if not machine.registers:
            continue
        node = kube.nodes.get(machine.name)
        if node is None:
            yield Wait(f"{machine.name} to join the cluster", machine.log_tail)
        elif node.obstacle:
            yield Wait(f"{machine.name} to be ready ({node.obstacle})", machine.log_tail)
        elif seen.coe_version and node.version != seen.coe_version:
            yield Wait(f"{machine.name} to run {seen.coe_version} (it runs {node.version})")
