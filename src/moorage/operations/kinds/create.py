from collections.abc import Iterator

from moorage.model import lifecycle
from moorage.operations.engine.cluster_kind import ClusterKind, ClusterState
from moorage.operations.engine.run import Run
from moorage.reconcile.steps import ApplyManifests, Step


class Create(ClusterKind):
    action = "create"
    statuses = lifecycle.CREATE
    success_message = "The cluster is ready"
    withdrawable = False  # It has a credential in its cloud already, which only a delete revokes.

    manifests: bool = False
    """Whether its template has add-ons."""

    def steps(self, state: ClusterState) -> Iterator[Step]:
        yield state.converge(is_new=True)
        yield from state.optional_addons()
        if self.manifests and state.observed.has_kubernetes:
            addons = ApplyManifests(state.cluster.cluster_template_id, including_the_drivers=False)
            yield from state.completed.once(addons)

    def cleanup_steps(self, run: Run) -> Iterator[Step]:
        return iter(())
