"""Which of a group's machines stay, and which go."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

from moorage.model.cluster import NodeGroup
from moorage.model.observation import Machine, NodeView


@dataclass(frozen=True, kw_only=True)
class RollingUpdate:
    """Where a rollout stands. It replaces one group's machines at a time, and only keeps the others running."""

    group: str | None = None
    """A UUID; None between groups, and during a pause."""
    batch_size: int = 1
    finished: Collection[str] = ()
    replace: Collection[str] = ()
    """Machines that count as outdated whatever their revision."""
    force: bool = False
    """Whether data that cannot be moved may be lost."""


@dataclass(frozen=True, kw_only=True)
class Selection:
    group: NodeGroup
    in_scope: bool
    """Whether the operation is about this group. Any other group is only kept running."""
    desired: int
    staying: tuple[Machine, ...]
    leaving: tuple[Machine, ...] = ()
    awaited: tuple[Machine, ...] = ()
    """Those that must be healthy before anything else is taken out, and at the end."""
    to_replace: tuple[Machine, ...] = ()
    """Those that a rollout replaces, in this batch or a later one."""
    in_place: bool = False
    """Whether each leaving machine makes way for its own successor."""
    spare: int | None = None

    @property
    def count_for_now(self) -> int:
        """Successors come before the leaving machines go, as far as there is room for them."""
        wanted = self.desired + len(self.leaving) * (not self.in_place)
        if self.leaving and self.spare is not None:
            return min(wanted, len(self.staying) + len(self.leaving) + self.spare)
        return wanted


def members_of(group: NodeGroup, machines: Sequence[Machine]) -> tuple[Machine, ...]:
    return tuple(machine for machine in machines if machine.nodegroup == group.name)


def desired_count(group: NodeGroup) -> int:
    return 0 if group.status.deleting else group.node_count


def outdated(group: NodeGroup, machines: Sequence[Machine], replace: Collection[str] = ()) -> tuple[Machine, ...]:
    return tuple(
        item for item in members_of(group, machines) if item.revision != group.revision or item.name in replace
    )


def is_healthy(machine: Machine, nodes: Mapping[str, NodeView] | None) -> bool:
    """`nodes` is None where there is no Kubernetes to ask."""
    if not machine.running or machine.fault or machine.waiting_for:
        return False
    return nodes is None or not machine.registers or (machine.name in nodes and not nodes[machine.name].obstacle)


def holds_volumes(machine: Machine, nodes: Mapping[str, NodeView] | None) -> bool:
    if machine.holds_volumes is None:
        return bool(nodes and machine.name in nodes and nodes[machine.name].movable_claims)
    return machine.holds_volumes


def select(
    group: NodeGroup,
    machines: Sequence[Machine],
    nodes: Mapping[str, NodeView],
    *,
    in_scope: bool,
    rolling: RollingUpdate | None = None,
    spare: int | None = None,
) -> Selection:
    members = members_of(group, machines)
    if rolling and rolling.group == group.uuid:
        return _rolling(group, members, nodes, rolling, spare)
    if not in_scope:
        # A busy group has its own operation coming, and a failed one has said what is wrong with it.
        awaited = members if group.status.settled and not rolling else ()
        desired = group.node_count if group.status.settled else len(members)
        return Selection(group=group, in_scope=False, desired=desired, staying=members, awaited=awaited)
    if rolling:
        awaited = members if group.uuid in rolling.finished else ()
        return Selection(group=group, in_scope=True, desired=len(members), staying=members, awaited=awaited)

    desired = desired_count(group)
    named = sum(machine.name in group.nodes_to_remove for machine in members)
    newest_first = members[::-1]
    ranked = sorted(
        newest_first, key=lambda item: (item.name not in group.nodes_to_remove, *_keep_priority(item, nodes))
    )
    leaving = tuple(ranked[: max(named, len(members) - desired)])
    staying = tuple(machine for machine in members if machine not in leaving)
    return Selection(
        group=group, in_scope=True, desired=desired, staying=staying, leaving=leaving, awaited=staying, spare=spare
    )


def _rolling(
    group: NodeGroup,
    members: tuple[Machine, ...],
    nodes: Mapping[str, NodeView],
    rolling: RollingUpdate,
    spare: int | None,
) -> Selection:
    """The machines beyond the desired count are the current batch, so no batch needs remembering."""
    to_replace = outdated(group, members, {*rolling.replace, *group.nodes_to_remove})
    desired = desired_count(group)
    surplus = len(members) - desired
    batch, in_place = batch_of(group, to_replace, rolling.batch_size, None if surplus else spare)
    count = 0 if surplus < 0 else min(batch, surplus or len(to_replace))
    leaving = tuple(sorted(members, key=lambda item: (item not in to_replace, *_keep_priority(item, nodes)))[:count])
    staying = tuple(machine for machine in members if machine not in leaving)
    awaited = tuple(machine for machine in staying if machine not in to_replace)
    return Selection(
        group=group,
        in_scope=True,
        desired=desired,
        staying=staying,
        leaving=leaving,
        awaited=awaited,
        to_replace=to_replace,
        in_place=in_place and not surplus,
        spare=spare,
    )


def batch_of(group: NodeGroup, machines: Sequence[Machine], most: int, spare: int | None) -> tuple[int, bool]:
    """How many of those a rollout replaces at once, and whether it does so in place."""
    size = 1 if group.is_master else most
    if spare == 0 or any(item.pinned and item.name not in group.nodes_to_remove for item in machines):
        return size, True
    return min(size, spare or size), False


def _keep_priority(machine: Machine, nodes: Mapping[str, NodeView]) -> tuple[bool, ...]:
    """The lowest goes first: dead, not Ready, already chosen, still booting, holding no data."""
    node = nodes.get(machine.name)
    return (
        machine.running and not machine.fault,
        bool(node and not node.obstacle),
        not (node and node.leaving),
        not machine.waiting_for,
        bool(node and node.claims),
        holds_volumes(machine, nodes),
    )
