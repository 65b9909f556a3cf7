from moorage.model.operation import Operation, State
from moorage.operations.dependencies import Dependencies
from moorage.operations.kinds.federation_kind import FederationKind
from moorage.store.database import Transaction


class ApplyFederation(FederationKind):
    """Its manifest is its payload, which is kept after a failure so that it can be resumed."""

    action = "apply-federation"
    success_message = "Every member has the manifest"

    def manifest(self, deps: Dependencies, tx: Transaction, operation: Operation) -> str | None:
        return tx.operations.payload(operation.uuid, deps.sealer)

    def finalize(self, deps: Dependencies, tx: Transaction, operation: Operation, state: State) -> None:
        if state is State.SUCCEEDED:
            tx.federations.set_manifest(operation.cluster_id, self.manifest(deps, tx, operation) or "", deps.sealer)
            tx.operations.drop_spent_payloads(operation.cluster_id)
