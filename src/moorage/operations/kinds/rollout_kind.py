"""What the kinds that replace nodes in batches share."""

from collections.abc import Iterator, Sequence, Set
from dataclasses import replace
from datetime import UTC, datetime

from moorage.operations.engine.cluster_kind import ClusterKind, ClusterState
from moorage.operations.engine.run import Run
from moorage.reconcile import rollout, selection
from moorage.reconcile.selection import RollingUpdate
from moorage.reconcile.steps import PAUSED, Change, Hold, Retarget, Step, Wait


class Rollout(ClusterKind):
    batch_size: int = 1
    replace: Sequence[str] = ()
    """Machines that are replaced whatever their revision."""
    force: bool = False
    goes_back: bool = False
    in_window: bool | None = None
    """Outside the cluster's maintenance window it begins no batch."""
    window_matters_until: datetime | None = None
    """It waits for no window that opens later than this."""

    @property
    def is_rollout(self) -> bool:
        return True

    @property
    def cancel_message(self) -> str:
        return "Cancelled on request" + "; nodes stay as they are until it is asked for again" * self.is_rollout

    def nodes_at_once(self) -> int:
        return self.batch_size

    def prepare(self, run: Run) -> ClusterState:
        state = super().prepare(run)
        if not self.in_window:
            return state
        with run.deps.database.read() as tx:
            schedule, now = tx.schedules.get(state.cluster.uuid), datetime.now(UTC)
        opens = schedule.window_opens(now)
        waits = opens > now and not (self.window_matters_until and opens >= self.window_matters_until)
        return replace(state, window_opens=schedule.in_words(opens) if waits else None)

    def steps(self, state: ClusterState) -> Iterator[Step]:
        """While it is paused nothing more is taken out, cordons are lifted, and stopped machines are started."""
        pause = PAUSED if state.paused else None
        if not pause and state.window_opens and self._would_begin_a_batch(state):
            pause = Wait(f"the maintenance window, which opens {state.window_opens}", timed=False)
        if not pause:
            yield from self.rollout_steps(state)
        elif state.has_controllers:
            yield pause if state.observed.held else Hold(held=True)
        else:
            step = state.converge(RollingUpdate())
            yield step if isinstance(step, Change) else pause

    def _would_begin_a_batch(self, state: ClusterState) -> bool:
        groups, machines = (
            [item for item in state.cluster.nodegroups if item.uuid in state.groups],
            state.observed.machines,
        )
        is_in_batch = any(len(selection.members_of(item, machines)) > item.node_count for item in groups)
        is_in_batch |= any(node.leaving for node in state.kube.nodes.values()) if state.kube else False
        if is_in_batch and not state.has_controllers:
            return False
        is_half_done = any(selection.outdated(group, machines, self.replace) for group in groups)
        return is_half_done or any(isinstance(step, Retarget) for step in self.rollout_steps(state))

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
