from collections.abc import Mapping
from dataclasses import replace

from moorage.model.cluster import Cluster
from moorage.operations.engine.cluster_kind import ClusterKind
from moorage.operations.engine.kind import Request


class Heal(ClusterKind):
    action = "heal"
    edits_spec = True
    success_message = "The dead nodes are replaced"


def request(dead: Mapping[str, tuple[str, ...]], cluster: Cluster) -> Request:
    """`dead` has the machines to replace, by their group's UUID."""
    for uuid, names in dead.items():
        cluster = cluster.with_group(replace(cluster.group(uuid), nodes_to_remove=names))
    listed = ", ".join(name for names in dead.values() for name in names)
    return Request(Heal(), f"Found dead nodes to replace: {listed}", dead, cluster)
