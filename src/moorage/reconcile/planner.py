"""Chooses the next step towards a usable cluster, from the spec and what is observed.

Planners keep no memory: after a crash the same observation gives the same step, and every step is
safe to repeat. `Done` is the only way to `*_COMPLETE`, so this file defines "usable".
"""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace

from moorage.model.cluster import Cluster
from moorage.model.node_settings import NODEGROUP_LABEL, OUTDATED, UNCONFIGURED, managed_names
from moorage.model.observation import KubeView, Machine, NodeView, Observation
from moorage.reconcile import scale_down, selection, steps
from moorage.reconcile.selection import RollingUpdate, Selection
from moorage.reconcile.steps import Step, Wait


def plan(
    cluster: Cluster,
    observed: Observation,
    kube: KubeView | None,
    *,
    groups: Collection[str],
    is_new: bool = False,
    rolling: RollingUpdate | None = None,
) -> Step:
    """The next step towards a usable cluster whose `groups` (by UUID) match their spec.

    `kube` is None until there is an address to ask. A cluster that is not `is_new` belongs to its users:
    their cordons, and their changes to the add-ons, are not ours to undo or to wait for.
    """
    selections = _selections(cluster, observed, kube, groups, rolling)
    step = next(_pending_steps(selections, observed, kube, is_new, rolling), steps.Done())
    if isinstance(step, steps.EnsureNodeGroup | steps.DeleteMachine) and step.group.name in observed.busy_groups:
        return Wait(observed.busy_groups[step.group.name])
    return step


def optional_addons(observed: Observation, kube: KubeView | None) -> Iterator[Step]:
    if kube and not kube.api_error:
        for name in sorted(observed.optional_addons ^ kube.optional_addons.keys()):
            yield steps.SetAddon(name, name in observed.optional_addons)
        for name in kube.failed_addons:
            yield steps.Fail(
                f"The add-on {name} does not start; see: kubectl -n kube-system describe pods -l k8s-app={name}"
            )
        yield from (Wait(f"the add-on {name} ({lack})") for name, lack in kube.optional_addons.items() if lack)


def uncordon_all(
    cluster: Cluster, observed: Observation, kube: KubeView, groups: Collection[str]
) -> list[steps.Change]:
    """What lets every node take pods again, when an operation stops early."""
    selections = _selections(cluster, observed, kube, groups, RollingUpdate())
    return [step for item in selections if item.in_scope for step in configure_nodes(item, kube)]


def plan_delete(
    cluster: Cluster, observed: Observation, completed: steps.Completed, *, group_by_group: bool = True
) -> Step:
    for group in (*cluster.workers, cluster.masters) if group_by_group else ():
        step = steps.DeleteNodeGroup(group)
        if group.name in observed.busy_groups and step in completed:
            return steps.Fail(observed.fault) if observed.fault else Wait(observed.busy_groups[group.name])
        if group.name in observed.busy_groups or selection.members_of(group, observed.machines):
            return step
    if not observed.exists:
        return steps.Done()
    if steps.DeleteInfrastructure() in completed and (observed.fault or observed.waiting_for):
        return steps.Fail(observed.fault) if observed.fault else Wait(observed.waiting_for or "")
    return steps.DeleteInfrastructure()


def _selections(
    cluster: Cluster,
    observed: Observation,
    kube: KubeView | None,
    groups: Collection[str],
    rolling: RollingUpdate | None,
) -> list[Selection]:
    return [
        selection.select(
            group,
            observed.machines,
            kube.nodes if kube else {},
            in_scope=group.uuid in groups,
            rolling=rolling,
            spare=observed.spare_machines.get(group.name),
        )
        for group in (cluster.masters, *cluster.workers)
    ]


def _pending_steps(
    selections: list[Selection],
    observed: Observation,
    kube: KubeView | None,
    is_new: bool,
    rolling: RollingUpdate | None,
) -> Iterator[Step]:
    """In order. Only the first is taken, so each line may assume that the ones above it found nothing."""
    awaited = [machine for item in selections for machine in item.awaited]
    yield from faults(observed, awaited)
    if not observed.infrastructure_ready:
        yield Wait(observed.waiting_for) if observed.waiting_for else steps.EnsureInfrastructure()
    names = {machine.name for machine in observed.machines}
    for name, node in kube.nodes.items() if kube else ():
        if name not in names and NODEGROUP_LABEL in node.labels:
            yield steps.DeleteNode(name)
    # Workers start while the masters still boot: the API server's start hides theirs.
    api_answers = not observed.has_kubernetes or bool(kube and not kube.api_error)
    for item in selections:
        yield from _start_machines(item, kube, rolling, api_answers=api_answers)

    if not observed.has_kubernetes:
        yield from booting(awaited)
        yield from (scale_down.delete(item, machine, None, rolling) for item in selections for machine in item.leaving)
    elif kube is None:
        yield from (Wait(doing) for doing in observed.busy_groups.values())
        yield Wait("the API's address")
    elif kube.api_error:
        yield from booting(awaited)
        yield Wait(f"the Kubernetes API ({kube.api_error})")
    else:
        yield from _in_kubernetes(selections, awaited, observed, kube, is_new, rolling)
    yield from booting(awaited)
    yield from (
        Wait(doing) for item in selections if item.in_scope and (doing := observed.busy_groups.get(item.group.name))
    )
    if observed.waiting_for:
        yield Wait(observed.waiting_for)
    if observed.infrastructure_outdated:
        yield steps.UpdateInfrastructure()


def _start_machines(
    item: Selection, kube: KubeView | None, rolling: RollingUpdate | None, *, api_answers: bool
) -> Iterator[Step]:
    machines = (*item.staying, *item.leaving)
    if item.leaving or (item.group.status.busy and not item.in_scope):
        if not api_answers:
            if item.in_place and item.group.is_master:
                yield from scale_down.remove_dead(item, kube, rolling)
            # Only Kubernetes can say who should go, and it may need every master for its quorum.
            if item.group.is_master and not all(machine.running for machine in machines):
                yield steps.EnsureNodeGroup(replace(item.group, node_count=len(machines)))
            return
        if not item.in_scope:
            return
    yield from scale_down.remove_dead(item, kube, rolling)
    if len(machines) < item.count_for_now or not all(machine.running for machine in item.staying):
        yield steps.EnsureNodeGroup(replace(item.group, node_count=item.count_for_now))


def _in_kubernetes(
    selections: list[Selection],
    awaited: list[Machine],
    observed: Observation,
    kube: KubeView,
    is_new: bool,
    rolling: RollingUpdate | None,
) -> Iterator[Step]:
    if is_new and not kube.addons_installed:
        # That step may wait for nodes.
        yield from booting([machine for machine in awaited if machine.provisioning])
        yield steps.InstallAddons()
    for item in selections:
        if item.in_scope:
            yield from configure_nodes(item, kube)
        yield from scale_down.remove_drained(item, kube, rolling)
    masters = selections[0]
    for name, replicas in observed.addon_replicas.items() if masters.in_scope else ():
        if kube.addon_replicas.get(name, replicas) != replicas:
            yield steps.ScaleAddon(name, replicas)
    yield from joining(awaited, kube)
    if not kube.default_service_account:
        yield Wait("the default service account")

    # Once a master is cordoned, a pod that it has lost may have nowhere to go until the next scaling.
    if masters.in_scope and not scale_down.is_out_of_service(masters, kube):
        awaited_addons = [name for name in kube.unready_addons if is_new or name in observed.addon_replicas]
        yield from (Wait(f"the add-on {name}") for name in awaited_addons)
    for item in selections:
        if item.leaving:
            yield from booting(item.awaited)
            if rolling and observed.waiting_for and not scale_down.is_out_of_service(item, kube):
                yield Wait(observed.waiting_for)
            yield from scale_down.drain(item, kube, rolling)


def configure_nodes(item: Selection, kube: KubeView) -> Iterator[steps.Change]:
    for machine in item.staying:
        if node := kube.nodes.get(machine.name):
            taints = {taint._replace(value=taint.value or None) for taint in item.group.node_taints}
            if machine in item.to_replace and not item.group.is_master:
                taints.add(OUTDATED)
            step = steps.ConfigureNode(machine.name, {**item.group.node_labels, **machine.labels}, frozenset(taints))
            if not _is_configured(node, step):
                yield step
            if node.leaving:
                yield steps.Cordon(machine.name, leaving=False)


def _is_configured(node: NodeView, wanted: steps.ConfigureNode) -> bool:
    return (
        wanted.labels.items() <= node.labels.items()
        and wanted.taints <= node.taints
        and node.managed == managed_names(wanted.labels, wanted.taints)
        and UNCONFIGURED not in node.taints
    )


def faults(observed: Observation, machines: Sequence[Machine]) -> Iterator[steps.Fail]:
    yield from (steps.Fail(f"{machine.name}: {machine.fault}") for machine in machines if machine.fault)
    if observed.fault:
        yield steps.Fail(observed.fault)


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
