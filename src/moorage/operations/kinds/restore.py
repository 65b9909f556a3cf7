"""Brings a cluster's objects back from a snapshot, and then its nodes into line with today's machines."""

import time
from collections.abc import Iterator, Sequence
from typing import Literal

from moorage.model.errors import MoorageError
from moorage.model.operation import Operation
from moorage.model.snapshot import Cause, Snapshot, check_version
from moorage.nodes.kubernetes import etcd_file
from moorage.operations import snapshots
from moorage.operations.engine.cluster_kind import ClusterKind, ClusterState
from moorage.operations.engine.kind import kind_of
from moorage.operations.engine.run import Action, Run
from moorage.operations.health_check import check_health
from moorage.operations.kinds import snapshot as taking
from moorage.reconcile import steps
from moorage.reconcile.steps import Step


class Restoring(ClusterKind):
    """What a restore shares with the start of a cluster that has given its masters back."""

    stage: Literal["asked", "begun", "restored"] = "asked"
    strangers: Sequence[str] | None = None
    """The workers that the snapshot does not know, and that have yet to register again. None until the API has said."""

    def chosen(self, newest_first: Sequence[Snapshot]) -> Snapshot | None:
        raise NotImplementedError

    def restoring_steps(self, state: ClusterState) -> Iterator[Step]:
        if self.stage == "asked":
            yield BeginRestore()
        elif self.stage == "begun":
            yield RestoreEtcd()
        elif self.strangers is None and state.kube and not state.kube.api_error:
            workers = (item for item in state.observed.machines if item.nodegroup != state.cluster.masters.name)
            up = (item for item in workers if item.registers and item.running and not item.provisioning)
            yield NoteStrangers(tuple(item.name for item in up if item.name not in state.kube.nodes))
        elif self.strangers:
            yield Rejoin(self.strangers[0])


class Restore(Restoring):
    action = "restore"
    success_message = "The cluster's objects are restored"
    superseding_message = "Cancelled by a restore"
    cancellable = False
    reads_keys = True

    snapshot: str

    def steps(self, state: ClusterState) -> Iterator[Step]:
        yield from self.restoring_steps(state)
        # The snapshot may hold one that has been revoked since.
        if state.keyring and state.keyring.credentials and state.kube and not state.kube.api_error:
            yield from state.completed.once(steps.RotateCredential(state.keyring.credentials[-1].id))
        yield from super().steps(state)
        yield from state.optional_addons()

    def chosen(self, newest_first: Sequence[Snapshot]) -> Snapshot | None:
        return next((item for item in newest_first if item.uuid == self.snapshot), None)

    def uses_snapshot(self) -> str:
        return self.snapshot

    def supersedes(self, operation: Operation, earlier: Operation) -> bool:
        """What Moorage has started by itself, such as a restart, may be waiting for masters that are lost."""
        return earlier.user_id is None and not kind_of(earlier).edits_spec and kind_of(earlier).withdrawable


class BeginRestore(Action):
    message = "Checking the snapshot"

    def execute(self, run: Run) -> None:
        check_version(_chosen(run), run.target.cluster.coe_version)
        if not check_health(run.deps, run.target).unreachable:
            run.note("Taking a snapshot of the cluster as it is now")
            taking.take(run, Cause.RESTORE)
        _save(run, stage="begun")


class RestoreEtcd(Action):
    message = "Restoring etcd"

    def execute(self, run: Run) -> None:
        with snapshots.scratch(run.deps) as plain:
            with plain.open("wb") as file:
                file.writelines(snapshots.contents(run.deps, _chosen(run)))
            # etcd takes far fewer than a million writes a second, so this is ahead of every revision there has been.
            etcd_file.bump_revision(plain, time.time_ns() // 1000)
            run.driver.restore(run.target, plain, run.operation.uuid)
        run.kube_identity = None  # Its watches show the cluster of before.
        _save(run, stage="restored")


class NoteStrangers(Action):
    names: tuple[str, ...]

    def execute(self, run: Run) -> None:
        _save(run, strangers=self.names)


class Rejoin(Action):
    message = "Bringing back {name}, which is newer than the snapshot"
    name: str

    def execute(self, run: Run) -> None:
        for machine in (item for item in run.driver.observe(run.target).machines if item.name == self.name):
            run.driver.rejoin(run.target, run.target.cluster.group(machine.nodegroup), self.name)
        _save(run, strangers=[name for name in _kind(run).strangers or () if name != self.name])


def _kind(run: Run) -> Restoring:
    run.refresh()
    kind = kind_of(run.operation)
    assert isinstance(kind, Restoring)
    return kind


def _save(run: Run, **fields: object) -> None:
    run.save(_kind(run).replacing(**fields))


def _chosen(run: Run) -> Snapshot:
    kind = _kind(run)
    with run.deps.database.read() as tx:
        if snapshot := kind.chosen(tx.snapshots.of(run.operation.cluster_id)):
            return snapshot
    raise MoorageError("The snapshot has been deleted; restore another")
