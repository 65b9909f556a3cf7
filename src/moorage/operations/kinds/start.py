from collections.abc import Iterator, Sequence
from dataclasses import replace
from datetime import datetime

from moorage.model.cluster import Cluster
from moorage.model.operation import Operation
from moorage.model.snapshot import Cause, Snapshot
from moorage.operations.dependencies import Dependencies
from moorage.operations.engine.cluster_kind import ClusterState
from moorage.operations.engine.kind import Request
from moorage.operations.kinds.restore import Restoring
from moorage.operations.kinds.stop import set_stopped
from moorage.reconcile.steps import Step
from moorage.store.database import Transaction


class Start(Restoring):
    """Every machine boots with new certificates, so no sleep is too long."""

    action = "start"
    success_message = "The cluster is ready again"

    stopped_at: datetime | None = None

    def steps(self, state: ClusterState) -> Iterator[Step]:
        if state.observed.gave_back_masters:
            yield from self.restoring_steps(state)
        yield from super().steps(state)

    def chosen(self, newest_first: Sequence[Snapshot]) -> Snapshot | None:
        return taken_at_stop(newest_first)

    def withdraw(self, deps: Dependencies, tx: Transaction, operation: Operation) -> bool:
        return set_stopped(tx, operation, self.stopped_at)


def taken_at_stop(newest_first: Sequence[Snapshot]) -> Snapshot | None:
    return next((item for item in newest_first if item.cause is Cause.STOP), None)


def request(cluster: Cluster, summary: str) -> Request:
    groups = [group.uuid for group in cluster.nodegroups if not group.status.deleting]
    return Request(Start(stopped_at=cluster.stopped_at), summary, groups, replace(cluster, stopped_at=None))
