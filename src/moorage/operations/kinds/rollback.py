from collections.abc import Iterator

from moorage.model import lifecycle
from moorage.model.cluster import Cluster
from moorage.model.operation import Operation
from moorage.operations.engine.cluster_kind import ClusterKind, ClusterState
from moorage.operations.engine.kind import Request
from moorage.operations.kinds.template_rollout_kind import TemplateRollout
from moorage.reconcile.steps import Step


class Rollback(TemplateRollout):
    """Follows an update or an upgrade that has failed. Only an upgrade's has moves."""

    action = "rollback"
    statuses = lifecycle.ROLLBACK
    withdrawable = False  # What failed is still half done.

    cause: str | None = None

    @property
    def is_rollout(self) -> bool:
        return self.moves is not None

    def request(self, failed: Operation, desired: Cluster, cause: str) -> Request:
        living = (item.uuid for item in desired.nodegroups if not item.status.deleting)
        groups = [uuid for uuid in living if uuid in failed.nodegroups]
        return Request(self.replacing(cause=cause), f"Rolling back, since: {cause}", groups, desired)

    def steps(self, state: ClusterState) -> Iterator[Step]:
        return super().steps(state) if self.is_rollout else ClusterKind.steps(self, state)

    def closing_message(self, state: ClusterState) -> str:
        message = f"Rolled back an {'upgrade' if self.is_rollout else 'update'} that failed: {self.cause}"
        return ". ".join(filter(None, (self.kept_control_plane(state), message)))
