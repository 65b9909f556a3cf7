"""What the kinds that change labels share: some labels shape nodes, which are then replaced in a rollout."""

from collections.abc import Iterator, Sequence

from moorage.model import shaping
from moorage.operations.engine.cluster_kind import ClusterKind, ClusterState
from moorage.operations.kinds.rollout_kind import Rollout
from moorage.reconcile.steps import Retarget, Step


class Reshaping(Rollout):
    reshaped: Sequence[str] | None = None
    """The UUIDs of the groups whose nodes are replaced."""

    @property
    def is_rollout(self) -> bool:
        return self.reshaped is not None

    def steps(self, state: ClusterState) -> Iterator[Step]:
        return super().steps(state) if self.is_rollout else ClusterKind.steps(self, state)

    def rollout_steps(self, state: ClusterState) -> Iterator[Step]:
        cluster, moves = state.cluster, []
        for group in (item for item in (cluster.masters, *cluster.workers) if item.uuid in state.groups):
            fields = {"shape": shaping.shaped(cluster, group).shape} if group.uuid in (self.reshaped or ()) else {}
            moves.append(
                Retarget(group.uuid, fields, {}, {}, f"Replacing the nodes of {group.name}, for its new labels")
            )
        yield self.roll(state, moves)
