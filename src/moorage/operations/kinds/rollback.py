from collections.abc import Iterator

from moorage.model import lifecycle
from moorage.model.cluster import Cluster
from moorage.model.operation import Operation
from moorage.operations.engine.cluster_kind import ClusterState
from moorage.operations.engine.kind import Request
from moorage.operations.kinds.reshaping_kind import Reshaping
from moorage.operations.kinds.template_rollout_kind import TemplateRollout
from moorage.reconcile.steps import Change, Step


class Rollback(TemplateRollout, Reshaping):
    """Follows an update or an upgrade that has failed. Only an upgrade's has moves."""

    action = "rollback"
    statuses = lifecycle.ROLLBACK
    withdrawable = False  # What failed is still half done.

    cause: str | None = None

    @property
    def is_rollout(self) -> bool:
        return self.moves is not None or self.reshaped is not None

    def request(self, failed: Operation, desired: Cluster, cause: str) -> Request:
        living = (item.uuid for item in desired.nodegroups if not item.status.deleting)
        groups = [uuid for uuid in living if uuid in failed.nodegroups]
        return Request(self.replacing(cause=cause), f"Rolling back, since: {cause}", groups, desired)

    def rollout_steps(self, state: ClusterState) -> Iterator[Step]:
        return Reshaping.rollout_steps(self, state) if self.moves is None else super().rollout_steps(state)

    def steps(self, state: ClusterState) -> Iterator[Step]:
        yield from super().steps(state)
        yield from (step for step in state.optional_addons() if isinstance(step, Change))

    def closing_message(self, state: ClusterState) -> str:
        message = f"Rolled back an {'upgrade' if self.moves else 'update'} that failed: {self.cause}"
        return ". ".join(filter(None, (self.kept_control_plane(state), message)))
