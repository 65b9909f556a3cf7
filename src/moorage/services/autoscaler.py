"""What a cluster's autoscaler may ask. It is known by its certificate, and reaches that cluster's groups alone."""

import uuid
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

from moorage.drivers.contract import NodeSize, Target
from moorage.kube import provider_ids
from moorage.kube.connection import Access
from moorage.model import autoscaling, changes, limits
from moorage.model.cluster import Cluster, NodeGroup
from moorage.model.errors import ConflictError, ForbiddenError, InvalidError, NotFoundError
from moorage.model.identity import Caller
from moorage.operations.engine import transitions
from moorage.operations.engine.kind import Request, kind_of
from moorage.operations.kinds.resize import Resize
from moorage.services.context import Context
from moorage.util import origin


@dataclass
class Autoscaler:
    """One is made for each call."""

    context: Context
    cluster_id: str

    @cached_property
    def target(self) -> Target:
        with self.context.database.read() as tx:
            if not (cluster := tx.clusters.get(self.cluster_id)):
                raise ForbiddenError("The cluster of this certificate no longer exists")
            return self.context.target(tx, cluster)

    def groups(self) -> list[NodeGroup]:
        return [group for group in self.target.cluster.nodegroups if autoscaling.bounds(group)]

    def group(self, name: str) -> NodeGroup:
        return _scaled(self.target.cluster, name)[0]

    def node_size(self, group: NodeGroup) -> NodeSize:
        return self.context.drivers.get(self.target.cluster.driver).node_size(self.target, group)

    def instances(self, group: NodeGroup) -> list[tuple[str, str]]:
        """Each machine's provider id, and whether it is `creating`, `running` or `deleting`."""
        registered = provider_ids.of_group(Access.to(self.target), group.name)
        states = {node.name: "running" if node.name in registered else "creating" for node in group.nodes}
        states |= dict.fromkeys(states.keys() & set(group.nodes_to_remove), "deleting")
        return [(registered.get(name, provider_ids.PREFIX + name), state) for name, state in states.items()]

    def grow(self, name: str, delta: int) -> None:
        if delta <= 0:
            raise InvalidError("An increase must be above zero")
        self._resize(name, lambda group: (group.node_count + delta, []))

    def call_off(self, name: str, delta: int) -> None:
        """Lowers the count by nodes that were asked for, and never came."""

        def decide(group: NodeGroup) -> tuple[int, list[str]]:
            if delta >= 0 or group.node_count + delta < len(
                {node.name for node in group.nodes} - {*group.nodes_to_remove}
            ):
                raise InvalidError("A decrease must be below zero, and may remove no node that exists")
            return group.node_count + delta, []

        self._resize(name, decide)

    def remove(self, name: str, nodes: Sequence[str]) -> None:
        def decide(group: NodeGroup) -> tuple[int, list[str]]:
            asked = {node.removeprefix(provider_ids.PREFIX) for node in nodes}
            for unknown in asked - {node.name for node in group.nodes}:
                raise InvalidError(f"The node group {group.name} has no node {unknown!r}")
            new = sorted(asked - set(group.nodes_to_remove))
            return group.node_count - len(new), new

        self._resize(name, decide)

    def _resize(self, name: str, decide: Callable[[NodeGroup], tuple[int, list[str]]]) -> None:
        cluster = self.target.cluster
        caller = Caller(user_id="autoscaler", user_name="autoscaler", project_id=cluster.project_id, roles=frozenset())
        call = origin.Origin(f"req-{uuid.uuid4()}", "gRPC externalgrpc", caller=caller, action="cluster:resize")
        before = origin.current.set(call)
        try:
            with self.context.database.write(cluster.uuid) as tx:
                changes.check_changeable(cluster := self.context.find_again(tx, cluster))
                group, (fewest, most) = _scaled(cluster, name)
                count, leaving = decide(group)
                if count == group.node_count:
                    call.is_audited = True  # It is a repeat, and changes nothing.
                    return
                if count < fewest if count < group.node_count else count > most:
                    raise InvalidError(f"The node group {name} must have from {fewest} to {most} nodes, not {count}")
                # A rollout's extra nodes look idle, and are gone by the time that its turn comes.
                if leaving and any(kind_of(item).is_rollout for item in tx.operations.unfinished(cluster.uuid)):
                    raise ConflictError("A rollout is replacing the nodes; none is removed until it has ended")
                limits.check_size(desired := changes.resize(cluster, group, count, leaving))
                summary = f"The autoscaler resizes {name} from {group.node_count} to {count}"
                summary += f", without {', '.join(leaving)}" if leaving else ""
                request = Request(Resize(), summary, [group.uuid], desired, resized=[group.uuid])
                transitions.submit(self.context, tx, cluster, caller.user_id, request)
        finally:
            origin.current.reset(before)


def _scaled(cluster: Cluster, name: str) -> tuple[NodeGroup, tuple[int, int]]:
    for group in cluster.nodegroups:
        if group.name == name and (bounds := autoscaling.bounds(group)):
            return group, bounds
    raise NotFoundError(f"The cluster {cluster.name} has no autoscaled node group {name!r}")
