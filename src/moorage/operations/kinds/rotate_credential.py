from collections.abc import Iterator

from moorage.model.operation import Operation
from moorage.operations.dependencies import Dependencies
from moorage.operations.engine.cluster_kind import ClusterKind, ClusterState
from moorage.reconcile import steps
from moorage.reconcile.steps import Step
from moorage.store.database import Transaction


class RotateCredential(ClusterKind):
    action = "rotate-credential"
    success_message = "The credential is rotated"
    edits_spec = True
    reads_keys = True

    credential: str | None = None
    """The id of the one that its request issued."""

    def steps(self, state: ClusterState) -> Iterator[Step]:
        assert state.keyring
        credentials = state.keyring.credentials
        yield from state.completed.once(steps.RotateCredential(credentials[-1].id if credentials else None))
        yield from super().steps(state)
        # While a later rotation waits it may be cancelled, and the credential before its own be needed again.
        if len(credentials) > 1 and self.credential in (None, credentials[-1].id):
            yield from state.completed.once(steps.RevokeCredentials(keep=credentials[-1].id))

    def withdraw(self, deps: Dependencies, tx: Transaction, operation: Operation) -> bool:
        """Only a step may call the cloud, so its credential is left unused until the next rotation or the delete."""
        if is_withdrawn := super().withdraw(deps, tx, operation):
            held = tx.keys.get(operation.cluster_id, deps.sealer).credentials
            for credential in (item for item in held if item.id != self.credential):
                tx.keys.forget_credential(operation.cluster_id, credential)
                tx.keys.add_credential(operation.cluster_id, credential, deps.sealer)
        return is_withdrawn
