"""What a federation's operations share. Each gives its members operations of their own, wave by wave."""

import json
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from functools import partial
from typing import ClassVar

from moorage.model import changes
from moorage.model.cluster import DEFAULT_TIMEOUT_MINUTES, Cluster
from moorage.model.errors import MoorageError, StorageError
from moorage.model.federation import Federation
from moorage.model.operation import Operation
from moorage.operations import inventory
from moorage.operations.dependencies import Dependencies
from moorage.operations.engine import transitions
from moorage.operations.engine.kind import Kind, Request, kind_of
from moorage.operations.engine.run import Action, Run
from moorage.operations.kinds import apply
from moorage.reconcile import waves
from moorage.reconcile.steps import PAUSED, Completed, Fail, Step, Wait
from moorage.reconcile.waves import Member
from moorage.store.database import Transaction

_INVENTORY_MINUTES = 2


@dataclass(frozen=True)
class FederationState:
    federation: Federation | None
    members: Sequence[Member]
    completed: Completed
    paused: bool
    gate: Step | None = None
    """What stands between this wave and the next."""
    windows_open: Mapping[str, str] = field(default_factory=dict)
    """By its UUID, when the window opens of each member that waits for one."""


class FederationKind(Kind):
    statuses = None
    needs_cluster = False
    status_prefix: ClassVar[str] = "UPDATE"

    members: Sequence[Member] = ()
    in_window: bool | None = None
    """Each member waits for its own maintenance window."""

    @property
    def pausable(self) -> bool:
        return True

    def submit(
        self, deps: Dependencies, tx: Transaction, federation: Federation, user_id: str, summary: str
    ) -> Operation:
        host = tx.clusters.get(federation.hostcluster_id)
        assert host, "a joined cluster cannot be deleted"
        # Its members' own operations have limits of their own, and this one's clock stands still for them.
        minutes = host.create_timeout or DEFAULT_TIMEOUT_MINUTES if host.status.busy else _INVENTORY_MINUTES
        request = Request(self, summary, timeout_minutes=minutes)
        return transitions.enqueue(deps, tx, federation, host.host, user_id, request)

    def observe(self, run: Run) -> FederationState:
        """It stores what each member's own operation says now."""
        with run.deps.database.read() as tx:
            federation = tx.federations.get(run.operation.cluster_id)
            children = {uuid: tx.operations.get(uuid) for uuid in self.children()}
            pending = [item.cluster_id for item in self.members if self.in_window and item.state == "pending"]
            schedules, now = list(map(tx.schedules.get, pending)), datetime.now(UTC)
        closed = {
            item.cluster_id: item.in_words(opens) for item in schedules if (opens := item.window_opens(now)) > now
        }
        for uuid in children:
            run.subscribe(uuid, partial(run.deps.queue.notifier.listen, uuid, run.wake))
        members = [
            replace(item, state=child.state.value, reason=child.reason)
            if (child := children.get(item.operation_id or ""))
            else item
            for item in self.members
        ]
        if members != list(self.members):
            run.save(self.replacing(members=members))
        for before, member in zip(self.members, members, strict=True):
            if member.state == "succeeded" != before.state:
                run.note(f"{member.name}: {member.reason}")
        return FederationState(federation, members, run.completed, run.operation.paused, windows_open=closed)

    def steps(self, state: FederationState) -> Iterator[Step]:
        verb, chosen = waves.next_step(state.members, self.passed_gates())
        if verb == "stop":
            untouched = [member for member in state.members if member.state == "pending"]
            rest = f". Not touched: {waves.names(untouched)}" if untouched else ""
            yield Fail("; ".join(f"{member.name}: {member.reason}" for member in chosen) + rest)
        elif verb == "await":
            yield AwaitMember(f"{chosen[0].name}: {chosen[0].reason}", timed=False)
        elif verb != "done":
            yield PAUSED if state.paused else state.gate or _start_or_wait(chosen, state.windows_open)

    def cleanup_steps(self, run: Run) -> Iterator[Step]:
        """The members' own operations were cancelled with it. They end first, so that its report on them is true."""
        running = [member for member in self.observe(run).members if member.state == "running"]
        return (Wait(member.name) for member in running if run.operation.cancel_requested)

    def children(self) -> Sequence[str]:
        return [member.operation_id for member in self.members if member.operation_id]

    def passed_gates(self) -> Collection[int] | None:
        """None where no gate stands between waves."""
        return None

    def manifest(self, deps: Dependencies, tx: Transaction, operation: Operation) -> str | None:
        return tx.federations.manifest(operation.cluster_id, deps.sealer)

    def start_member(
        self, deps: Dependencies, tx: Transaction, operation: Operation, cluster: Cluster
    ) -> Operation | None:
        """None if the federation has no manifest to give it."""
        if not (manifest := self.manifest(deps, tx, operation)):
            return None
        name, packed = deps.charts.for_member(json.loads(manifest), cluster.uuid)
        return apply.submit(deps, tx, cluster, operation.user_id, name, packed)


def _start_or_wait(wave: Sequence[Member], windows_open: Mapping[str, str]) -> Step:
    if ready := tuple(member for member in wave if member.cluster_id not in windows_open):
        return StartWave(ready)
    return Wait(
        f"the maintenance window of {wave[0].name}, which opens {windows_open[wave[0].cluster_id]}", timed=False
    )


class AwaitMember(Wait):
    def __str__(self) -> str:
        return self.subject


class WriteInventory(Action):
    federation: Federation

    def execute(self, run: Run) -> None:
        inventory.write(run.deps, self.federation)


class StartWave(Action):
    members: tuple[Member, ...]

    def execute(self, run: Run) -> None:
        """The members' operations and our note of them are one write, so none is started twice, or after a cancel."""
        with run.transaction(exclusive=True) as tx:
            kind = kind_of(run.operation)
            assert isinstance(kind, FederationKind)
            if not run.is_current(tx):
                return
            started = {member: _start(run, tx, kind, member) for member in self.members}
            run.save(kind.replacing(members=[started.get(member, member) for member in kind.members]), tx)
        if begun := [member for member in started.values() if member.operation_id]:
            run.note(f"Wave {begun[0].wave} of {max(member.wave for member in kind.members)}: {waves.names(begun)}")


def _start(run: Run, tx: Transaction, kind: FederationKind, member: Member) -> Member:
    federation, cluster = tx.federations.get(run.operation.cluster_id), tx.clusters.get(member.cluster_id)
    if not (federation and cluster and cluster.uuid in federation.member_ids):
        return replace(member, state="skipped", reason="It has left the federation")
    try:
        changes.check_changeable(cluster)
        child = kind.start_member(run.deps, tx, run.operation, cluster)
    except StorageError:
        raise
    except MoorageError as error:
        return replace(member, state="failed", reason=str(error))
    if child is None:
        return replace(member, state="skipped", reason="The federation has no manifest")
    return replace(member, state="queued", reason=child.reason, operation_id=child.uuid)
