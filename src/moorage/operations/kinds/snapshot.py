"""Taking a snapshot of etcd: as an operation of its own, and as a step of others."""

from collections.abc import Iterator
from dataclasses import replace
from datetime import UTC, datetime, timedelta

from moorage.drivers.contract import Capability
from moorage.model.cluster import DEFAULT_TIMEOUT_MINUTES
from moorage.model.errors import MoorageError, UnavailableError
from moorage.model.operation import Operation, State
from moorage.model.snapshot import Cause
from moorage.operations import snapshots
from moorage.operations.dependencies import Dependencies
from moorage.operations.engine.cluster_kind import ClusterKind, ClusterState
from moorage.operations.engine.kind import kind_of
from moorage.operations.engine.run import Action, Run
from moorage.reconcile.steps import Step
from moorage.store.database import Transaction

_RETRY_AFTER = timedelta(minutes=15)


class Snapshot(ClusterKind):
    action = "snapshot"
    statuses = None
    timeout_minutes = DEFAULT_TIMEOUT_MINUTES
    success_message = "The snapshot is verified and stored"
    observes_machines = False

    cause: Cause = Cause.REQUEST

    def steps(self, state: ClusterState) -> Iterator[Step]:
        return state.completed.once(TakeSnapshot(self.cause))

    def finalize(self, deps: Dependencies, tx: Transaction, operation: Operation, state: State) -> None:
        if not (cluster := tx.clusters.get(operation.cluster_id)):
            return
        schedule, now = tx.schedules.get(cluster.uuid), datetime.now(UTC)
        if self.cause is Cause.SCHEDULE and (due := schedule.next_time(schedule.snapshot_cron, now)):
            due = min(due, now + _RETRY_AFTER) if state is State.FAILED else due
            tx.schedules.save(replace(schedule, next_snapshot_at=due))
        if state is State.FAILED and (ended := tx.operations.get(operation.uuid)):
            tx.clusters.save(cluster, replace(cluster, snapshot_problem=f"failed: {ended.reason}"), only_observed=True)


def before_change(state: ClusterState, cause: Cause) -> Iterator[Step]:
    if state.observed.has_kubernetes and state.capabilities & {Capability.SAVE_ETCD, Capability.SNAPSHOT}:
        yield from state.completed.once(TakeSnapshot(cause, is_optional=state.has_controllers))


class TakeSnapshot(Action):
    message = "Taking a snapshot of etcd"
    cause: Cause
    is_optional: bool = False
    """Moorage could not restore it, so its failure is no reason to stop."""

    def execute(self, run: Run) -> None:
        if Capability.SAVE_ETCD not in run.driver.capabilities:
            run.note(f"Saved etcd's data in {run.driver.snapshot(run.target)}")
            return
        try:
            take(run, self.cause)
        except MoorageError as error:
            if not self.is_optional or isinstance(error, UnavailableError):
                raise
            run.remarks.append(f"No snapshot was taken: {error}")


def take(run: Run, cause: Cause) -> None:
    """Takes one snapshot for each operation and cause, however often it is called."""
    deps, cluster, snapshot_id = run.deps, run.target.cluster, snapshots.id_for(run.operation.uuid, cause)
    with deps.database.read() as tx:
        if tx.snapshots.get(snapshot_id):
            return
    with snapshots.scratch(deps) as plain:
        run.driver.save_etcd(run.target, plain)
        snapshot = snapshots.put_away(deps, cluster, plain, snapshot_id, cause)
    with run.transaction() as tx:
        tx.snapshots.add(snapshot)
        if stored := tx.clusters.get(cluster.uuid):
            tx.clusters.save(stored, replace(stored, snapshot_problem=None), only_observed=True)
        expired = snapshots.expired(tx, cluster.uuid, in_use(tx, cluster.uuid))
    run.note(f"Stored the snapshot {snapshot_id}")
    for old in expired:
        try:
            deps.snapshot_files.remove(old.location)
        except MoorageError as error:
            run.remarks.append(str(error))
        else:
            with run.transaction() as tx:
                tx.snapshots.delete(old.uuid)


def in_use(tx: Transaction, cluster_id: str) -> set[str]:
    return {uuid for item in tx.operations.unfinished(cluster_id) if (uuid := kind_of(item).uses_snapshot())}


class DeleteSnapshots(Action):
    """A file that is left can never be read, since its key goes with the cluster."""

    def execute(self, run: Run) -> None:
        with run.deps.database.read() as tx:
            found = tx.snapshots.of(run.operation.cluster_id)
        try:
            for snapshot in found:
                run.deps.snapshot_files.remove(snapshot.location)
        except MoorageError as error:
            run.remarks.append(str(error))
