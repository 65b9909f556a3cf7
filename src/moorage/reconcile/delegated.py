"""The planner for a driver whose controllers choose, drain and replace machines: give them the spec, then wait."""

from collections.abc import Collection, Iterator
from dataclasses import replace

from moorage.model.cluster import Cluster, NodeGroup
from moorage.model.observation import KubeView, Observation
from moorage.reconcile import planner, selection, steps
from moorage.reconcile.selection import RollingUpdate, Selection
from moorage.reconcile.steps import Step, Wait


class _DescribeCluster(steps.EnsureInfrastructure):
    message = "Telling the controllers of the cluster"


class _DescribeGroup(steps.EnsureNodeGroup):
    message = "Telling the controllers of the node group {group.name}"


def plan(
    cluster: Cluster,
    observed: Observation,
    kube: KubeView | None,
    *,
    completed: steps.Completed,
    groups: Collection[str],
    is_new: bool = False,
    rolling: RollingUpdate | None = None,
) -> Step:
    chosen = [rolling.group] if rolling else groups
    in_scope = [group for group in (cluster.masters, *cluster.workers) if group.uuid in chosen]
    finished = [group for group in cluster.nodegroups if rolling and group.uuid in rolling.finished]
    return next(_pending_steps(in_scope, finished, observed, kube, completed, is_new), steps.Done())


def _pending_steps(
    in_scope: list[NodeGroup],
    finished: list[NodeGroup],
    observed: Observation,
    kube: KubeView | None,
    completed: steps.Completed,
    is_new: bool,
) -> Iterator[Step]:
    # Even without a group in scope, the cluster's own labels may have changed.
    yield from completed.once(_DescribeCluster())
    if observed.held and in_scope:
        yield steps.Hold(held=False)
    for group in in_scope:
        yield from completed.once(_DescribeGroup(replace(group, node_count=selection.desired_count(group))))

    groups = [*in_scope, *finished]
    staying = {
        group.name: tuple(
            machine
            for machine in selection.members_of(group, observed.machines)
            if machine.revision == group.revision and machine.name not in group.nodes_to_remove
        )
        for group in groups
    }
    # While a group has too many, nobody knows which will stay. The controllers take the dead first.
    settling = [group for group in groups if len(staying[group.name]) <= selection.desired_count(group)]
    awaited = [machine for group in settling for machine in staying[group.name]]
    yield from planner.faults(observed, awaited)
    api_answers = kube is not None and not kube.api_error
    # Its nodes never become ready without them.
    if is_new and kube and api_answers and not kube.addons_installed:
        yield steps.InstallAddons()
    if not observed.infrastructure_ready:
        yield Wait(observed.waiting_for or "the cluster's infrastructure")
    # Otherwise an API that only we cannot reach would show as nodes that are not ready.
    if is_new and kube and kube.api_error and any(machine.running for machine in observed.machines):
        yield Wait(f"the Kubernetes API ({kube.api_error})")
    yield from planner.booting(awaited)
    yield from (Wait(observed.busy_groups[group.name]) for group in groups if group.name in observed.busy_groups)
    if observed.has_kubernetes:
        if kube is None or not api_answers:
            yield Wait(f"the Kubernetes API ({kube.api_error})" if kube else "the API's address")
            return
        for group in in_scope:
            item = Selection(group=group, in_scope=True, desired=group.node_count, staying=staying[group.name])
            yield from planner.configure_nodes(item, kube)
        yield from planner.joining(awaited, kube)
        yield from (Wait(f"the add-on {name}") for name in kube.unready_addons if is_new)
    if observed.waiting_for:
        yield Wait(observed.waiting_for)
