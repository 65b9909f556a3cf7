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
    """Of an upgrade: the nodes that have been replaced, and all that will be. One counts once the old one has gone."""
    moved = {move.group for move in operations.upgrade_moves(running)}
    chosen = [group for group in groups if group.uuid in moved]
    return sum(_replaced(group, running) for group in chosen), sum(group.node_count for group in chosen)


def _replaced(group: NodeGroup, running: Operation) -> int:
    states = drawn(group, running)
    old = sum(
        state in ("old", "draining") or node.version not in (None, group.wanted_version) for node, state in states
    )
    return max(0, min(group.node_count - old, sum(state == "new" for _, state in states)))
