from collections.abc import Iterator

from moorage.model import lifecycle
from moorage.model.operation import Operation
from moorage.operations.dependencies import Dependencies
from moorage.operations.engine.cluster_kind import ClusterKind, ClusterState
from moorage.reconcile import steps
from moorage.reconcile.steps import Step
from moorage.store.database import Transaction


class DeleteNodeGroup(ClusterKind):
    action = "delete-nodegroup"
    group_statuses = lifecycle.DELETE
    success_message = "The node group is deleted"

    def steps(self, state: ClusterState) -> Iterator[Step]:
        """A group that is being deleted converges to no nodes, so they are drained first."""
        yield from super().steps(state)
        yield from state.autoscaler()
        for group in state.cluster.nodegroups:
            if group.uuid in state.groups:
                yield from state.completed.once(steps.DeleteNodeGroup(group))

    def supersedes(self, operation: Operation, earlier: Operation) -> bool:
        return earlier.nodegroups == operation.nodegroups

    def withdraw(self, deps: Dependencies, tx: Transaction, operation: Operation) -> bool:
        for other in tx.operations.unfinished(operation.cluster_id):
            if other.superseded and self.supersedes(operation, other):
                tx.operations.update(other.uuid, superseded=False)
        return True
