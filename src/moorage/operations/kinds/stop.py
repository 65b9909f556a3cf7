from collections.abc import Iterator
from dataclasses import replace
from datetime import UTC, datetime

from moorage.drivers.contract import Capability
from moorage.model.cluster import Cluster
from moorage.model.operation import Operation, State
from moorage.model.snapshot import Cause
from moorage.operations.dependencies import Dependencies
from moorage.operations.engine.cluster_kind import ClusterKind, ClusterState
from moorage.operations.engine.kind import Request
from moorage.operations.engine.run import Action, Run
from moorage.operations.kinds.snapshot import TakeSnapshot
from moorage.reconcile import health
from moorage.reconcile.steps import Step, Wait
from moorage.store.database import Transaction


class Stop(ClusterKind):
    """One that fails leaves the cluster marked as stopped, so that only a start or another stop can follow."""

    action = "stop"
    success_message = "The cluster is stopped"
    observes_kubernetes = False

    was_stopped: bool = False

    @property
    def cancel_message(self) -> str:
        return "Cancelled on request; start the cluster, or stop it again"

    def steps(self, state: ClusterState) -> Iterator[Step]:
        if Capability.STOP_DELETES_MASTERS in state.capabilities and not state.observed.gave_back_masters:
            yield from state.completed.once(TakeSnapshot(Cause.STOP))
        yield from state.completed.once(StopMachines())
        workers = (item for item in state.observed.machines if item.nodegroup != state.cluster.masters.name)
        yield from (Wait(f"the controllers to remove {item.name}") for item in workers if state.has_controllers)

    def closing_message(self, state: ClusterState) -> str:
        masters = "; its masters still run, as Cluster API cannot do without them" * state.has_controllers
        return self.success_message + masters

    def withdraw(self, deps: Dependencies, tx: Transaction, operation: Operation) -> bool:
        return not self.was_stopped and set_stopped(tx, operation, None)

    def finalize(self, deps: Dependencies, tx: Transaction, operation: Operation, state: State) -> None:
        if state is State.SUCCEEDED and (cluster := tx.clusters.get(operation.cluster_id)):
            tx.clusters.save(cluster, health.stopped(cluster), only_observed=True)


class StopMachines(Action):
    message = "Stopping the machines"

    def execute(self, run: Run) -> None:
        run.driver.stop(run.target)


def request(cluster: Cluster, summary: str) -> Request:
    stopped = replace(cluster, stopped_at=cluster.stopped_at or datetime.now(UTC))
    return Request(Stop(was_stopped=bool(cluster.stopped_at)), summary, desired=stopped)


def set_stopped(tx: Transaction, withdrawn: Operation, since: datetime | None) -> bool:
    """Takes a stop or a start back. False if later operations were accepted, since they rely on it."""
    cluster = tx.clusters.get(withdrawn.cluster_id)
    if not cluster or tx.operations.unfinished(cluster.uuid)[-1].uuid != withdrawn.uuid:
        return False
    tx.clusters.save(cluster, replace(cluster, stopped_at=since))
    return True
