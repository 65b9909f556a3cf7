from collections.abc import Iterator

from moorage.model.errors import MoorageError
from moorage.model.federation import Federation
from moorage.model.operation import Operation, State
from moorage.operations import inventory
from moorage.operations.dependencies import Dependencies
from moorage.operations.engine.run import Action, Run
from moorage.operations.kinds.federation_kind import FederationKind, FederationState
from moorage.reconcile.steps import Step
from moorage.store.database import Transaction


class DeleteFederation(FederationKind):
    action = "delete-federation"
    status_prefix = "DELETE"
    success_message = "The federation is deleted; its clusters and their workloads stay"
    cancellable = False

    def steps(self, state: FederationState) -> Iterator[Step]:
        if state.federation:
            yield Dissolve(state.federation)

    def finalize(self, deps: Dependencies, tx: Transaction, operation: Operation, state: State) -> None:
        tx.operations.drop_spent_payloads(operation.cluster_id)


class Dissolve(Action):
    federation: Federation

    def execute(self, run: Run) -> None:
        try:
            inventory.write(run.deps, self.federation, remove=True)
        except MoorageError as error:
            run.remarks.append(f"Could not remove its ClusterProfiles: {error}")
        with run.transaction(exclusive=True) as tx:
            tx.federations.delete(self.federation.uuid)
