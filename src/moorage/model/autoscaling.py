"""Which node groups an autoscaler may size."""

from moorage.model.cluster import NodeGroup
from moorage.model.labels import is_on

LABEL = "auto_scaling_enabled"
LABELS = (LABEL, "max_node_count")


def is_asked_for(group: NodeGroup) -> bool:
    return not group.is_master and not group.status.deleting and is_on(group.labels, LABEL)


def bounds(group: NodeGroup) -> tuple[int, int] | None:
    """The fewest nodes and the most. None unless it is asked for, with an upper bound as a field or a label."""
    label = group.labels.get("max_node_count", "").strip()
    most = group.max_node_count or (int(label) if label.isdecimal() and len(label) < 10 else 0)
    return (group.min_node_count, most) if is_asked_for(group) and most >= max(1, group.min_node_count) else None
