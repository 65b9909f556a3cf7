from collections.abc import Iterator

from moorage.operations.kinds.federation_kind import FederationKind, FederationState, WriteInventory
from moorage.reconcile.steps import Step


class CreateFederation(FederationKind):
    action = "create-federation"
    status_prefix = "CREATE"
    success_message = "The federation is ready"
    withdrawable = False  # Like a cluster, it then has failed, and can be deleted.

    def steps(self, state: FederationState) -> Iterator[Step]:
        if state.federation:
            yield from state.completed.once(WriteInventory(state.federation))
