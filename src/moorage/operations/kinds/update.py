from moorage.model import edits
from moorage.model.cluster import Cluster
from moorage.model.edits import Edit
from moorage.model.operation import Operation
from moorage.operations.dependencies import Dependencies
from moorage.operations.engine.cluster_kind import ClusterKind
from moorage.operations.engine.kind import Request
from moorage.operations.kinds.rollback import Rollback
from moorage.store.database import Transaction


class Update(ClusterKind):
    action = "update"
    edits_spec = True

    undo: list[Edit] | None = None
    """Set if a failure is to be rolled back. The first release stored its edits only here."""

    def rollback(self, operation: Operation, cluster: Cluster, cause: str) -> Request | None:
        if self.undo is None:
            return None
        before = edits.reverted(cluster, self.undo if self.edits is None else self.edits)
        return Rollback().request(operation, before, cause)

    def withdraw(self, deps: Dependencies, tx: Transaction, operation: Operation) -> bool:
        """One that Moorage has queued mends groups that differ from their spec, so its cancel must end in a failure."""
        return operation.user_id is not None and super().withdraw(deps, tx, operation)
