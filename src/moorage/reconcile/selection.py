"""Which of a group's machines stay, and which go."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

from moorage.model.cluster import NodeGroup
from moorage.model.observation import Machine, NodeView


@dataclass(frozen=True, kw_only=True)
class Rolling:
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
class Roster:
    group: NodeGroup
    in_hand: bool
    """Whether the operation is about this group. Any other group is only kept running."""
    wanted: int
    staying: tuple[Machine, ...]
    leaving: tuple[Machine, ...] = ()
    awaited: tuple[Machine, ...] = ()
    """Those that must be healthy before anything else is taken out, and at the end."""
    doomed: tuple[Machine, ...] = ()
    """Those that a rollout replaces, in this batch or a later one."""


def members_of(group: NodeGroup, machines: Sequence[Machine]) -> tuple[Machine, ...]:
    return tuple(machine for machine in machines if machine.nodegroup == group.name)


def wanted_count(group: NodeGroup) -> int:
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


def draw_up(
    group: NodeGroup,
    machines: Sequence[Machine],
    nodes: Mapping[str, NodeView],
    *,
    in_hand: bool,
    rolling: Rolling | None = None,
) -> Roster:
    members = members_of(group, machines)
    if rolling and rolling.group == group.uuid:
        return _rolling(group, members, nodes, rolling)
    if not in_hand:
        # A busy group has its own operation coming, and a failed one has said what is wrong with it.
        awaited = members if group.status.settled and not rolling else ()
        wanted = group.node_count if group.status.settled else len(members)
        return Roster(group=group, in_hand=False, wanted=wanted, staying=members, awaited=awaited)
    if rolling:
        awaited = members if group.uuid in rolling.finished else ()
        return Roster(group=group, in_hand=True, wanted=len(members), staying=members, awaited=awaited)

    wanted = wanted_count(group)
    named = sum(machine.name in group.nodes_to_remove for machine in members)
    newest_first = members[::-1]
    ranked = sorted(newest_first, key=lambda item: (item.name not in group.nodes_to_remove, *_worth(item, nodes)))
    leaving = tuple(ranked[: max(named, len(members) - wanted)])
    staying = tuple(machine for machine in members if machine not in leaving)
    return Roster(group=group, in_hand=True, wanted=wanted, staying=staying, leaving=leaving, awaited=staying)


def _rolling(group: NodeGroup, members: tuple[Machine, ...], nodes: Mapping[str, NodeView], rolling: Rolling) -> Roster:
    """The machines beyond the wanted count are the batch in hand, so no batch needs remembering."""
    doomed = outdated(group, members, {*rolling.replace, *group.nodes_to_remove})
    wanted, batch = wanted_count(group), 1 if group.is_master else rolling.batch_size
    surplus = len(members) - wanted
    count = 0 if surplus < 0 else min(batch, surplus or len(doomed))
    leaving = tuple(sorted(members, key=lambda item: (item not in doomed, *_worth(item, nodes)))[:count])
    staying = tuple(machine for machine in members if machine not in leaving)
    awaited = tuple(machine for machine in staying if machine not in doomed)
    return Roster(
        group=group, in_hand=True, wanted=wanted, staying=staying, leaving=leaving, awaited=awaited, doomed=doomed
    )


def _worth(machine: Machine, nodes: Mapping[str, NodeView]) -> tuple[bool, ...]:
    """The least goes first: dead, already chosen, still booting, holding no data."""
    node = nodes.get(machine.name)
    return (
        machine.running and not machine.fault,
        bool(node and not node.obstacle),
        not (node and node.leaving),
        not machine.waiting_for,
        bool(node and node.claims),
        machine.holds_volumes,
    )
