"""What an upgrade and its rollback share: moving node groups to another template."""

from collections.abc import Iterator, Sequence

from moorage.operations.engine.cluster_kind import ClusterState
from moorage.operations.kinds.rollout_kind import Rollout
from moorage.reconcile import rollout
from moorage.reconcile.steps import ApplyManifests, Retarget, Step


class TemplateRollout(Rollout):
    template: str | None = None
    moves: Sequence[Retarget] | None = None
    templates: Sequence[str] = ()
    """Those that must stay as they are until it has ended."""
    manifests: bool = False
    """Whether add-ons are applied at its end."""

    def rollout_steps(self, state: ClusterState) -> Iterator[Step]:
        yield self.roll(state, self.possible_moves(state))
        if self.manifests and self.template and state.observed.has_kubernetes:
            yield from state.completed.once(ApplyManifests(self.template, including_the_drivers=True))

    def possible_moves(self, state: ClusterState) -> list[Retarget]:
        groups = {group.uuid for group in state.cluster.nodegroups}
        moves = [move for move in self.moves or () if move.group in groups]
        return [move for move in moves if not rollout.would_downgrade(state.cluster, state.observed, move)]

    def kept_control_plane(self, state: ClusterState) -> str | None:
        if not any(rollout.would_downgrade(state.cluster, state.observed, move) for move in self.moves or ()):
            return None
        version = state.observed.coe_version
        return f"The control plane had finished upgrading, and is never downgraded: it stays at {version}"

    def uses_template(self, uuid: str) -> bool:
        return uuid in self.templates
