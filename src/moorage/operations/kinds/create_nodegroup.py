from collections.abc import Iterator
from dataclasses import replace

from moorage.model import lifecycle
from moorage.model.errors import ConflictError
from moorage.model.operation import Operation
from moorage.operations.dependencies import Dependencies
from moorage.operations.engine.cluster_kind import ClusterKind, ClusterState
from moorage.reconcile.steps import Step
from moorage.store.database import Transaction


class CreateNodeGroup(ClusterKind):
    action = "create-nodegroup"
    group_statuses = lifecycle.CREATE
    success_message = "The node group is ready"

    def steps(self, state: ClusterState) -> Iterator[Step]:
        yield from super().steps(state)
        yield from state.autoscaler()

    def withdraw(self, deps: Dependencies, tx: Transaction, operation: Operation) -> bool:
        for other in tx.operations.unfinished(operation.cluster_id):
            if other.nodegroups == operation.nodegroups and other.uuid != operation.uuid:
                raise ConflictError(
                    f"The {other.action} {other.uuid} needs this node group; cancel that first, or delete the group"
                )
        if cluster := tx.clusters.get(operation.cluster_id):
            others = tuple(group for group in cluster.nodegroups if group.uuid not in operation.nodegroups)
            tx.clusters.save(cluster, replace(cluster, nodegroups=others))
        return True
