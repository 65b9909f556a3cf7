"""The planner's steps for taking machines out, without losing etcd's quorum or a volume."""

from collections.abc import Iterator
from dataclasses import replace

from moorage.model.cluster import WORKER_ROLE
from moorage.model.observation import KubeView, Machine
from moorage.reconcile import steps
from moorage.reconcile.selection import RollingUpdate, Selection, holds_volumes, is_healthy
from moorage.reconcile.steps import Step, Wait


def remove_dead(item: Selection, kube: KubeView | None, rolling: RollingUpdate | None) -> Iterator[Step]:
    """Before any new machine starts: etcd takes no new member while one is dead."""
    for machine in item.leaving:
        if item.in_place:
            # It keeps its data, so nothing is lost even where the cluster cannot be asked.
            is_only_master = item.group.is_master and not item.staying
            if machine.fault or not machine.running or (is_only_master and machine.waiting_for):
                yield steps.RenewMachine(item.group, machine.name)
        elif item.group.is_master:
            is_sick = machine.fault or (kube and _cannot_drain(machine, kube))
            is_dead = not machine.running or (is_sick and _can_spare(item, machine, kube))
            if is_dead and any(other.running for other in item.staying):
                yield delete(item, machine, kube, rolling)
        elif not machine.running and (item.staying or not item.desired or not machine.holds_volumes):
            yield delete(item, machine, kube, rolling)


def remove_drained(item: Selection, kube: KubeView, rolling: RollingUpdate | None) -> Iterator[Step]:
    """A rollout waits for the replacement of a node that is not ready, which may only be rebooting."""
    for machine in item.leaving:
        if kube.drains.get(machine.name, "") is None or (not rolling and _cannot_drain(machine, kube)):
            yield delete(item, machine, kube, rolling)


def drain(item: Selection, kube: KubeView, rolling: RollingUpdate | None) -> Iterator[Step]:
    """Workers are all cordoned first, so that no pod moves twice. Only a rollout drains several at once."""
    batch = item.leaving if rolling else item.leaving[:1]
    for machine in batch:
        if not machine.registers or _cannot_drain(machine, kube):
            yield delete(item, machine, kube, rolling)
        yield from _refuse_to_lose(machine, kube, rolling)
        if item.group.is_master and not _can_spare(item, machine, kube):
            yield _for_quorum(machine)
    for machine in batch if item.group.is_master else item.leaving:
        if machine.registers and not kube.nodes[machine.name].leaving:
            yield steps.Cordon(machine.name, leaving=True)
    yield from (steps.Drain(machine.name) for machine in batch if machine.name not in kube.drains)
    yield from (Wait(remaining) for machine in batch if (remaining := kube.drains[machine.name]))


def delete(item: Selection, machine: Machine, kube: KubeView | None, rolling: RollingUpdate | None) -> Step:
    if refusal := next(_refuse_to_lose(machine, kube, rolling), None):
        return refusal
    if item.group.is_master and machine.running and not _can_spare(item, machine, kube):
        return _for_quorum(machine)
    if item.in_place:
        return steps.RenewMachine(item.group, machine.name)
    nodes = kube.nodes if kube else None
    node = nodes.get(machine.name) if nodes else None
    lost, movable = (node.claims, node.movable_claims) if node else ((), ())
    if machine.keeps_volumes and not (item.staying or item.group.status.deleting):
        return steps.DeleteMachine(item.group, machine.name, lost, moved_claims=movable)
    if not (holds_volumes(machine, nodes) and item.staying):
        return steps.DeleteMachine(item.group, machine.name, lost + movable)
    successor = min(
        item.staying,
        key=lambda other: (not is_healthy(other, nodes), other in item.to_replace, holds_volumes(other, nodes)),
    )
    return steps.DeleteMachine(item.group, machine.name, lost, successor.name, movable)


def outline(item: Selection, kube: KubeView | None) -> Iterator[steps.DeleteMachine]:
    """What a shrink would do, if every master were healthy."""
    as_workers = replace(item, group=replace(item.group, role=WORKER_ROLE))
    planned = (delete(as_workers, machine, kube, None) for machine in item.leaving)
    return (step for step in planned if isinstance(step, steps.DeleteMachine))


def is_out_of_service(item: Selection, kube: KubeView) -> bool:
    """Whether a leaving machine is already cordoned or unhealthy, so that nothing is gained by waiting."""
    cordoned = {name for name, node in kube.nodes.items() if node.leaving}
    return any(machine.name in cordoned or not is_healthy(machine, kube.nodes) for machine in item.leaving)


def _cannot_drain(machine: Machine, kube: KubeView) -> bool:
    """Its pods already count as unavailable, and could never finish leaving."""
    return machine.registers and (machine.name not in kube.nodes or bool(kube.nodes[machine.name].obstacle))


def _can_spare(item: Selection, machine: Machine, kube: KubeView | None) -> bool:
    others = [other for other in (*item.staying, *item.leaving) if other is not machine]
    if item.in_place and not others:
        return True  # The API is away until it is back.
    return 2 * sum(is_healthy(other, kube.nodes if kube else None) for other in others) > len(others)


def _for_quorum(machine: Machine) -> Wait:
    return Wait(f"enough healthy masters to keep a quorum without {machine.name}")


def _refuse_to_lose(machine: Machine, kube: KubeView | None, rolling: RollingUpdate | None) -> Iterator[Step]:
    if rolling and not rolling.force and kube and (node := kube.nodes.get(machine.name)) and node.claims:
        yield steps.Fail(
            f"The data of {', '.join(node.claims)} is on the disk of {machine.name}, and would be lost with it; "
            "move or delete it and ask again, or force the request"
        )
