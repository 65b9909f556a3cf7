from collections.abc import Iterator, Mapping, Sequence

from moorage.model.cluster import Cluster
from moorage.model.errors import MoorageError
from moorage.model.operation import Operation
from moorage.model.snapshot import Cause
from moorage.operations import autoscaling, preflight
from moorage.operations.engine.cluster_kind import ClusterState
from moorage.operations.engine.kind import Request, kind_of
from moorage.operations.engine.run import Action, Run
from moorage.operations.kinds import snapshot
from moorage.operations.kinds.rollback import Rollback
from moorage.operations.kinds.template_rollout_kind import TemplateRollout
from moorage.reconcile import rollout
from moorage.reconcile.steps import Retarget, SetAddon, Step


class Upgrade(TemplateRollout):
    action = "upgrade"

    template: str
    moves: Sequence[Retarget]
    nodegroup: str | None = None
    origins: Sequence[str] = ()
    """The templates that the cluster had before its first try."""
    starting_point: Mapping[str, str] = {}
    follows_failure: bool = False
    inspect: bool = False
    """Whether the pre-flight check is still to be made, as the cluster was busy when it was asked for."""
    way_back: Rollback | None = None

    def request(self, summary: str, timeout_minutes: int | None) -> Request:
        return Request(self, summary, [move.group for move in self.moves], timeout_minutes=timeout_minutes)

    def rollout_steps(self, state: ClusterState) -> Iterator[Step]:
        moves = self.possible_moves(state)
        if moves and not rollout.is_applied(moves[0], first := state.cluster.group(moves[0].group)):
            if self.inspect:
                yield from state.completed.once(Preflight())
            if first.is_master and not self.goes_back:
                yield from snapshot.before_change(state, Cause.UPGRADE)
        yield from super().rollout_steps(state)
        if autoscaling.NAME in state.observed.optional_addons:  # Its release follows Kubernetes's.
            yield from state.completed.once(SetAddon(autoscaling.NAME, wanted=True))
        yield from state.optional_addons()

    def closing_message(self, state: ClusterState) -> str:
        kept = self.kept_control_plane(state)
        return f"{kept}. The workers went back" if kept else "The upgrade is complete"

    def rollback(self, operation: Operation, cluster: Cluster, cause: str) -> Request | None:
        return self.way_back.request(operation, cluster, cause) if self.way_back else None


class Preflight(Action):
    message = "Looking for what would stop the upgrade"

    def execute(self, run: Run) -> None:
        upgrade = kind_of(run.operation)
        assert isinstance(upgrade, Upgrade)
        with run.deps.database.read() as tx:
            (template,) = tx.templates.find(upgrade.template)
        moves = [
            move for move in upgrade.moves if any(item.uuid == move.group for item in run.target.cluster.nodegroups)
        ]
        report, left_broken = preflight.check(
            run.deps, run.target, moves, template, goes_back=upgrade.goes_back, follows_failure=upgrade.follows_failure
        )
        if report.obstacles and not upgrade.force:
            raise MoorageError(preflight.refusal(report))
        run.save(upgrade.replacing(replace=left_broken))
