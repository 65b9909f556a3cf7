"""What the kinds that replace nodes in batches share."""

from collections.abc import Iterator, Sequence, Set

from moorage.operations.engine.cluster_kind import ClusterKind, ClusterState
from moorage.operations.engine.run import Run
from moorage.reconcile import rollout, selection
from moorage.reconcile.selection import RollingUpdate
from moorage.reconcile.steps import PAUSED, Change, Hold, Retarget, Step


class Rollout(ClusterKind):
    batch_size: int = 1
    replace: Sequence[str] = ()
    """Machines that are replaced whatever their revision."""
    force: bool = False
    goes_back: bool = False

    @property
    def is_rollout(self) -> bool:
        return True

    @property
    def cancel_message(self) -> str:
        return "Cancelled on request" + "; nodes stay as they are until it is asked for again" * self.is_rollout

    def nodes_at_once(self) -> int:
        return self.batch_size

    def steps(self, state: ClusterState) -> Iterator[Step]:
        """While it is paused nothing more is taken out, cordons are lifted, and stopped machines are started."""
        if not state.paused:
            yield from self.rollout_steps(state)
        elif state.has_controllers:
            yield PAUSED if state.observed.held else Hold(held=True)
        else:
            step = state.converge(RollingUpdate())
            yield step if isinstance(step, Change) else PAUSED

    def rollout_steps(self, state: ClusterState) -> Iterator[Step]:
        raise NotImplementedError

    def roll(self, state: ClusterState, moves: Sequence[Retarget]) -> Step:
        whole = rollout.Rollout(
            moves=moves,
            groups=state.groups,
            batch_size=self.batch_size,
            replace=self.replace,
            force=self.force,
            goes_back=self.goes_back,
            has_controllers=state.has_controllers,
        )
        return rollout.plan(state.cluster, state.observed, whole, state.converge)

    def work_left(self, state: ClusterState) -> Set[str]:
        groups, machines = state.cluster.nodegroups, state.observed.machines
        return {machine.name for group in groups for machine in selection.outdated(group, machines, self.replace)}

    def cleanup_steps(self, run: Run) -> Iterator[Step]:
        """Controllers would go on by themselves, so a cancel stops them."""
        if self.is_rollout and run.operation.cancel_requested and self.prepare(run).has_controllers:
            return run.completed.once(Hold(held=True))
        return super().cleanup_steps(run)
