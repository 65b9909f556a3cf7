"""Which state each node is drawn in."""

from collections.abc import Sequence

from moorage.model.cluster import Node, NodeGroup
from moorage.model.operation import Operation
from moorage.services import operations


def drawn(group: NodeGroup, running: Operation | None) -> list[tuple[Node, str]]:
    """The record calls a node ready both before an upgrade reaches its group and once it has been replaced."""
    ready = "new" if any(node.state == "old" for node in group.nodes) else "ready"
    for move in operations.upgrade_moves(running) if running else ():
        if move.group == group.uuid:
            ready = "new" if move.fields["shape"] == group.shape else "old"

    def state(node: Node) -> str:
        if node.state != "ready":
            return node.state
        return "old" if ready == "new" and node.version not in (None, group.wanted_version) else ready

    return [(node, state(node)) for node in group.nodes]


def progress(groups: Sequence[NodeGroup], running: Operation) -> tuple[int, int]:
    """Of an upgrade: the nodes that are new, and those that will be."""
    moved = {move.group for move in operations.upgrade_moves(running)}
    chosen = [group for group in groups if group.uuid in moved]
    new = (min(group.node_count, sum(state == "new" for _, state in drawn(group, running))) for group in chosen)
    return sum(new), sum(group.node_count for group in chosen)
