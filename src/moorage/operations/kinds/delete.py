from collections.abc import Iterator

from moorage.drivers.contract import Capability
from moorage.drivers.openstack.connections import Cloud
from moorage.model import lifecycle
from moorage.model.cluster import DEFAULT_TIMEOUT_MINUTES
from moorage.model.operation import Operation
from moorage.operations.engine.cluster_kind import ClusterKind, ClusterState
from moorage.operations.engine.run import Action, Run
from moorage.operations.kinds.snapshot import DeleteSnapshots
from moorage.operations.magnum import leftovers
from moorage.reconcile import planner
from moorage.reconcile.steps import RevokeCredentials, RotateCredential, Step


class Delete(ClusterKind):
    action = "delete"
    statuses = lifecycle.DELETE
    timeout_minutes = DEFAULT_TIMEOUT_MINUTES
    success_message = "The cluster is deleted"
    cancellable = False
    observes_kubernetes = False
    reads_keys = True

    def steps(self, state: ClusterState) -> Iterator[Step]:
        assert state.keyring
        credentials, completed = state.keyring.credentials, state.completed
        if len(credentials) > 1 and state.observed.exists:
            yield from completed.once(RotateCredential(credentials[-1].id))
        yield planner.plan_delete(state.cluster, state.observed, completed, group_by_group=not state.has_controllers)
        if Capability.SAVE_ETCD in state.capabilities:
            yield from completed.once(DeleteSnapshots())
        if state.cluster.provenance:
            yield from completed.once(RemoveWhatMagnumMade())
        if credentials:
            yield from completed.once(RevokeCredentials(keep=None))

    def supersedes(self, operation: Operation, earlier: Operation) -> bool:
        return True


class RemoveWhatMagnumMade(Action):
    message = "Removing the credentials and certificates that Magnum made"

    def execute(self, run: Run) -> None:
        run.remarks += leftovers.remove(run.target, Cloud(run.driver.context.options))
