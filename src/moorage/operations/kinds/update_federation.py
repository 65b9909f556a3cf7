from collections.abc import Iterator

from moorage.model import edits
from moorage.model.errors import ConflictError
from moorage.model.operation import Operation
from moorage.operations.dependencies import Dependencies
from moorage.operations.engine import transitions
from moorage.operations.kinds.federation_kind import FederationKind, FederationState, WriteInventory
from moorage.reconcile.steps import Step
from moorage.store.database import Transaction


class UpdateFederation(FederationKind):
    """Its members are the clusters that join, and get the federation's manifest."""

    action = "update-federation"

    def steps(self, state: FederationState) -> Iterator[Step]:
        if state.federation:
            yield from state.completed.once(WriteInventory(state.federation))
        yield from super().steps(state)

    def withdraw(self, deps: Dependencies, tx: Transaction, operation: Operation) -> bool:
        federation = tx.federations.get(operation.cluster_id)
        if self.edits is None or federation is None:
            return False
        before = edits.reverted(federation, transitions.rebase_later(tx, operation, self.edits))
        for uuid in {*before.member_ids} - {*federation.member_ids, federation.hostcluster_id}:
            cluster = tx.clusters.get(uuid)
            if not cluster or cluster.status.deleting or tx.federations.of_cluster(uuid):
                raise ConflictError(
                    f"The cluster {uuid} cannot come back: it was deleted, or joined another federation"
                )
        tx.federations.save(before)
        return True
