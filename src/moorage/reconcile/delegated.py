"""The planner for a driver whose controllers choose, drain and replace machines: say what is wanted, then wait."""

from collections.abc import Collection, Iterator
from dataclasses import replace

from moorage.model.cluster import Cluster, NodeGroup
from moorage.model.observation import KubeView, Observation
from moorage.reconcile import planner, selection, steps
from moorage.reconcile.selection import Rolling, Roster
from moorage.reconcile.steps import Step, Wait


class _DescribeCluster(steps.EnsureInfrastructure):
    def __str__(self) -> str:
        return "Telling the controllers of the cluster"


class _DescribeGroup(steps.EnsureNodeGroup):
    def __str__(self) -> str:
        return f"Telling the controllers of the node group {self.group.name}"


def plan(
    cluster: Cluster,
    seen: Observation,
    kube: KubeView | None,
    *,
    made: steps.Made,
    groups: Collection[str],
    fresh: bool = False,
    rolling: Rolling | None = None,
) -> Step:
    chosen = [rolling.group] if rolling else groups
    in_hand = [group for group in (cluster.masters, *cluster.workers) if group.uuid in chosen]
    finished = [group for group in cluster.nodegroups if rolling and group.uuid in rolling.finished]
    return next(_things_to_do(in_hand, finished, seen, kube, made, fresh), steps.Done())


def _things_to_do(
    in_hand: list[NodeGroup],
    finished: list[NodeGroup],
    seen: Observation,
    kube: KubeView | None,
    made: steps.Made,
    fresh: bool,
) -> Iterator[Step]:
    # Even without a group in hand, the cluster's own labels may have changed.
    if str(_DescribeCluster()) not in made:
        yield _DescribeCluster()
    if seen.held and in_hand:
        yield steps.Hold(held=False)
    for group in in_hand:
        if made.get(str(step := _DescribeGroup(_as_wanted(group)))) != step:
            yield step

    groups = [*in_hand, *finished]
    staying = {
        group.name: tuple(
            machine
            for machine in selection.members_of(group, seen.machines)
            if machine.revision == group.revision and machine.name not in group.nodes_to_remove
        )
        for group in groups
    }
    # While a group has too many, nobody knows which will stay. The controllers take the dead first.
    settling = [group for group in groups if len(staying[group.name]) <= selection.wanted_count(group)]
    awaited = [machine for group in settling for machine in staying[group.name]]
    yield from planner.faults(seen, awaited)
    api_answers = kube is not None and not kube.api_error
    # Its nodes never become ready without them.
    if fresh and kube and api_answers and not kube.addons_installed:
        yield steps.InstallAddons()
    if not seen.infrastructure_ready:
        yield Wait(seen.waiting_for or "the cluster's infrastructure")
    # Otherwise an API that only we cannot reach would show as nodes that are not ready.
    if fresh and kube and kube.api_error and any(machine.running for machine in seen.machines):
        yield Wait(f"the Kubernetes API ({kube.api_error})")
    yield from planner.booting(awaited)
    yield from (Wait(seen.busy_groups[group.name]) for group in groups if group.name in seen.busy_groups)
    if seen.has_kubernetes:
        if kube is None or not api_answers:
            yield Wait(f"the Kubernetes API ({kube.api_error})" if kube else "the API's address")
            return
        for group in in_hand:
            item = Roster(group=group, in_hand=True, wanted=group.node_count, staying=staying[group.name])
            yield from planner.configure_nodes(item, kube)
        yield from planner.joining(awaited, kube)
        yield from (Wait(f"the add-on {name}") for name in kube.unready_addons if fresh)
    if seen.waiting_for:
        yield Wait(seen.waiting_for)


def _as_wanted(group: NodeGroup) -> NodeGroup:
    """Without what is observed, so that only a new wish makes it differ."""
    nothing_seen = replace(group, nodes=(), node_addresses=(), stack_id=None, version=None)
    return replace(nothing_seen, node_count=selection.wanted_count(group), status_reason=None, updated_at=None)
