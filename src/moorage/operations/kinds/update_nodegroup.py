from collections.abc import Iterator

from moorage.operations.engine.cluster_kind import ClusterState
from moorage.operations.kinds.reshaping_kind import Reshaping
from moorage.reconcile.steps import Step


class UpdateNodeGroup(Reshaping):
    action = "update-nodegroup"
    edits_spec = True

    def steps(self, state: ClusterState) -> Iterator[Step]:
        yield from super().steps(state)
        yield from state.autoscaler()
