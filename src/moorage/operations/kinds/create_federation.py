from collections.abc import Iterator

from moorage.model.operation import Operation
from moorage.operations.dependencies import Dependencies
from moorage.operations.kinds.federation_kind import FederationKind, FederationState, WriteInventory
from moorage.reconcile.steps import Step
from moorage.store.database import Transaction


class CreateFederation(FederationKind):
    action = "create-federation"
    status_prefix = "CREATE"
    success_message = "The federation is ready"

    def steps(self, state: FederationState) -> Iterator[Step]:
        if state.federation:
            yield from state.completed.once(WriteInventory(state.federation))

    def withdraw(self, deps: Dependencies, tx: Transaction, operation: Operation) -> bool:
        """Like a cluster, it then has failed, and can be deleted."""
        return False
