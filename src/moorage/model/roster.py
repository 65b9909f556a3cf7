"""Which of a group's machines stay, and which go."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from moorage.model.cluster import NodeGroup
from moorage.model.observation import Machine, NodeView


@dataclass(frozen=True, kw_only=True)
class Roster:
    group: NodeGroup
    in_hand: bool
    """Whether the operation is about this group. Any other group is only kept running."""
    wanted: int
    staying: tuple[Machine, ...]
    leaving: tuple[Machine, ...] = ()

    @property
    def awaited(self) -> bool:
        """A busy group has its own operation coming, and a failed one has said what is wrong with it."""
        return self.in_hand or self.group.status.settled


def draw_up(group: NodeGroup, machines: Sequence[Machine], nodes: Mapping[str, NodeView], *, in_hand: bool) -> Roster:
    members = tuple(machine for machine in machines if machine.nodegroup == group.name)
    if not in_hand:
        wanted = group.node_count if group.status.settled else len(members)
        return Roster(group=group, in_hand=False, wanted=wanted, staying=members)

    def worth(machine: Machine) -> tuple[bool, ...]:
        """The least goes first: named, dead, already chosen, still booting, holding no data, newest."""
        node = nodes.get(machine.name)
        return (
            machine.name not in group.nodes_to_remove,
            machine.running and not machine.fault,
            bool(node and not node.obstacle),
            not (node and node.leaving),
            not machine.waiting_for,
            bool(node and node.claims),
        )

    wanted = 0 if group.status.deleting else group.node_count
    named = sum(machine.name in group.nodes_to_remove for machine in members)
    newest_first = members[::-1]
    leaving = tuple(sorted(newest_first, key=worth)[: max(named, len(members) - wanted)])
    staying = tuple(machine for machine in members if machine not in leaving)
    return Roster(group=group, in_hand=True, wanted=wanted, staying=staying, leaving=leaving)
