from collections.abc import Iterator

from moorage.model import edits
from moorage.model.cluster import Cluster
from moorage.model.edits import Edit
from moorage.model.operation import Operation
from moorage.operations.dependencies import Dependencies
from moorage.operations.engine.cluster_kind import ClusterState
from moorage.operations.engine.kind import Request
from moorage.operations.kinds.reshaping_kind import Reshaping
from moorage.operations.kinds.rollback import Rollback
from moorage.reconcile.steps import Step
from moorage.store.database import Transaction


class Update(Reshaping):
    action = "update"
    edits_spec = True

    undo: list[Edit] | None = None
    """Set if a failure is to be rolled back. The first release stored its edits only here."""

    def steps(self, state: ClusterState) -> Iterator[Step]:
        yield from super().steps(state)
        if any(edit.field == "labels" for edit in self.edits or ()):
            yield from state.optional_addons()

    def rollback(self, operation: Operation, cluster: Cluster, cause: str) -> Request | None:
        if self.undo is None:
            return None
        before = edits.reverted(cluster, self.undo if self.edits is None else self.edits)
        return Rollback(reshaped=self.reshaped, goes_back=self.is_rollout).request(operation, before, cause)

    def withdraw(self, deps: Dependencies, tx: Transaction, operation: Operation) -> bool:
        """One that Moorage has queued mends groups that differ from their spec, so its cancel must end in a failure."""
        return operation.user_id is not None and super().withdraw(deps, tx, operation)
