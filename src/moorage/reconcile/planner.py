"""Chooses the next step towards a usable cluster, from what is wanted and what is observed.

Planners keep no memory: after a crash the same observation gives the same step, and every step is
safe to repeat. `Done` is the only way to `*_COMPLETE`, so this file defines "usable".
"""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace

from moorage.model.cluster import Cluster
from moorage.model.node_settings import NODEGROUP_LABEL, OUTDATED, UNCONFIGURED, managed_names
from moorage.model.observation import KubeView, Machine, NodeView, Observation
from moorage.reconcile import scale_down, selection, steps
from moorage.reconcile.selection import Rolling, Roster
from moorage.reconcile.steps import Step, Wait


def plan(
    cluster: Cluster,
    seen: Observation,
    kube: KubeView | None,
    *,
    groups: Collection[str],
    fresh: bool = False,
    rolling: Rolling | None = None,
) -> Step:
    """The next step towards a usable cluster whose `groups` (by UUID) are as wanted.

    `kube` is None until there is an address to ask. A cluster that is not `fresh` belongs to its users:
    their cordons, and their changes to the add-ons, are not ours to undo or to wait for.
    """
    rosters = _rosters(cluster, seen, kube, groups, rolling)
    step = next(_things_to_do(rosters, seen, kube, fresh, rolling), steps.Done())
    if isinstance(step, steps.EnsureNodeGroup | steps.DeleteMachine) and step.group.name in seen.busy_groups:
        return Wait(seen.busy_groups[step.group.name])
    return step


def put_back(cluster: Cluster, seen: Observation, kube: KubeView, groups: Collection[str]) -> list[steps.KubeChange]:
    """What lets every node take pods again, when an operation stops early."""
    rosters = _rosters(cluster, seen, kube, groups, Rolling())
    return [step for item in rosters if item.in_hand for step in configure_nodes(item, kube)]


def plan_delete(cluster: Cluster, seen: Observation, made: steps.Made, *, group_by_group: bool = True) -> Step:
    for group in (*cluster.workers, cluster.masters) if group_by_group else ():
        step = steps.DeleteNodeGroup(group)
        if group.name in seen.busy_groups and str(step) in made:
            return steps.Fail(seen.fault) if seen.fault else Wait(seen.busy_groups[group.name])
        if group.name in seen.busy_groups or selection.members_of(group, seen.machines):
            return step
    if not seen.exists:
        return steps.Done()
    if str(steps.DeleteInfrastructure()) in made and (seen.fault or seen.waiting_for):
        return steps.Fail(seen.fault) if seen.fault else Wait(seen.waiting_for or "")
    return steps.DeleteInfrastructure()


def _rosters(
    cluster: Cluster, seen: Observation, kube: KubeView | None, groups: Collection[str], rolling: Rolling | None
) -> list[Roster]:
    return [
        selection.draw_up(
            group, seen.machines, kube.nodes if kube else {}, in_hand=group.uuid in groups, rolling=rolling
        )
        for group in (cluster.masters, *cluster.workers)
    ]


def _things_to_do(
    rosters: list[Roster], seen: Observation, kube: KubeView | None, fresh: bool, rolling: Rolling | None
) -> Iterator[Step]:
    """In order. Only the first is taken, so each line may assume that the ones above it found nothing."""
    awaited = [machine for item in rosters for machine in item.awaited]
    yield from faults(seen, awaited)
    if not seen.infrastructure_ready:
        yield Wait(seen.waiting_for) if seen.waiting_for else steps.EnsureInfrastructure()
    names = {machine.name for machine in seen.machines}
    for name, node in kube.nodes.items() if kube else ():
        if name not in names and NODEGROUP_LABEL in node.labels:
            yield steps.ForgetNode(name)
    # Workers start while the masters still boot: the API server's start hides theirs.
    api_answers = not seen.has_kubernetes or bool(kube and not kube.api_error)
    for item in rosters:
        yield from _start_machines(item, kube, rolling, api_answers=api_answers)

    if not seen.has_kubernetes:
        yield from booting(awaited)
        yield from (scale_down.delete(item, machine, None, rolling) for item in rosters for machine in item.leaving)
    elif kube is None:
        yield from (Wait(doing) for doing in seen.busy_groups.values())
        yield Wait("the API's address")
    elif kube.api_error:
        yield from booting(awaited)
        yield Wait(f"the Kubernetes API ({kube.api_error})")
    else:
        yield from _in_kubernetes(rosters, awaited, seen, kube, fresh, rolling)
    yield from booting(awaited)
    yield from (Wait(doing) for item in rosters if item.in_hand and (doing := seen.busy_groups.get(item.group.name)))
    if seen.waiting_for:
        yield Wait(seen.waiting_for)


def _start_machines(
    item: Roster, kube: KubeView | None, rolling: Rolling | None, *, api_answers: bool
) -> Iterator[Step]:
    machines = (*item.staying, *item.leaving)
    if item.leaving or (item.group.status.busy and not item.in_hand):
        if not api_answers:
            # Only Kubernetes can say who should go, and it may need every master for its quorum.
            if item.group.is_master and not all(machine.running for machine in machines):
                yield steps.EnsureNodeGroup(replace(item.group, node_count=len(machines)))
            return
        if not item.in_hand:
            return
    yield from scale_down.clear_the_dead(item, kube, rolling)
    if len(item.staying) < item.wanted or not all(machine.running for machine in item.staying):
        yield steps.EnsureNodeGroup(replace(item.group, node_count=item.wanted + len(item.leaving)))


def _in_kubernetes(
    rosters: list[Roster],
    awaited: list[Machine],
    seen: Observation,
    kube: KubeView,
    fresh: bool,
    rolling: Rolling | None,
) -> Iterator[Step]:
    if fresh and not kube.addons_installed:
        yield steps.InstallAddons()
    for item in rosters:
        if item.in_hand:
            yield from configure_nodes(item, kube)
        yield from scale_down.clear_the_drained(item, kube, rolling)
    masters = rosters[0]
    for name, replicas in seen.addon_replicas.items() if masters.in_hand else ():
        if kube.addon_replicas.get(name, replicas) != replicas:
            yield steps.ScaleAddon(name, replicas)
    yield from joining(awaited, kube)
    if not kube.default_service_account:
        yield Wait("the default service account")

    # Once a master is cordoned, a pod that it has lost may have nowhere to go until the next scaling.
    if masters.in_hand and not scale_down.has_begun(masters, kube):
        awaited_addons = [name for name in kube.unready_addons if fresh or name in seen.addon_replicas]
        yield from (Wait(f"the add-on {name}") for name in awaited_addons)
    for item in rosters:
        if item.leaving:
            yield from booting(item.awaited)
            if rolling and seen.waiting_for and not scale_down.has_begun(item, kube):
                yield Wait(seen.waiting_for)
            yield from scale_down.drain(item, kube, rolling)


def configure_nodes(item: Roster, kube: KubeView) -> Iterator[steps.KubeChange]:
    for machine in item.staying:
        if node := kube.nodes.get(machine.name):
            taints = {taint._replace(value=taint.value or None) for taint in item.group.node_taints}
            if machine in item.doomed and not item.group.is_master:
                taints.add(OUTDATED)
            step = steps.ConfigureNode(machine.name, {**item.group.node_labels, **machine.labels}, frozenset(taints))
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


def faults(seen: Observation, machines: Sequence[Machine]) -> Iterator[steps.Fail]:
    yield from (steps.Fail(f"{machine.name}: {machine.fault}") for machine in machines if machine.fault)
    if seen.fault:
        yield steps.Fail(seen.fault)


def booting(machines: Sequence[Machine]) -> Iterator[Wait]:
    return (Wait(f"{item.waiting_for} on {item.name}", item.log_tail) for item in machines if item.waiting_for)


def joining(machines: Sequence[Machine], kube: KubeView) -> Iterator[Wait]:
    for machine in machines:
        if not machine.registers:
            continue
        node = kube.nodes.get(machine.name)
        if node is None:
            yield Wait(f"{machine.name} to join the cluster", machine.log_tail)
        elif node.obstacle:
            yield Wait(f"{machine.name} to be ready ({node.obstacle})", machine.log_tail)
        elif machine.version and node.version != machine.version:
            yield Wait(f"{machine.name} to run {machine.version} (it runs {node.version})")
