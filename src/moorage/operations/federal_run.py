"""The loop body of a federation's operation. It gives each member an operation of its own, and waits for those."""

import json
import time
from collections.abc import Callable, Sequence
from dataclasses import asdict, replace
from datetime import UTC, datetime, timedelta

from moorage.model import changes
from moorage.model.cluster import Cluster
from moorage.model.errors import MoorageError, StorageError, UnavailableError
from moorage.model.federation import Federation
from moorage.model.operation import Action, Operation
from moorage.operations import applying, checkup, intake, inventory
from moorage.operations.dependencies import Dependencies
from moorage.operations.journal import Journal
from moorage.operations.pace import Pace
from moorage.reconcile import upgrade, waves
from moorage.reconcile.waves import Turn
from moorage.store.database import Transaction

_LOOK_SECONDS = 2
_CLOSING_WORDS = {
    Action.CREATE_FEDERATION: "The federation is ready",
    Action.UPDATE_FEDERATION: "The change is complete",
    Action.APPLY_FEDERATION: "Every member has the manifest",
    Action.UPGRADE_FEDERATION: "Every member is upgraded",
}


class FederalRun:
    def __init__(self, own: Dependencies, journal: Journal, pace: Pace) -> None:
        self._parts, self._journal, self._pace = own, journal, pace
        self._listening: dict[str, Callable[[], None]] = {}
        self._has_listed = False

    def advance(self, operation: Operation) -> str | None:
        with self._parts.database.read() as tx:
            federation = tx.federations.get(operation.cluster_id)
        if federation is None or operation.action is Action.DELETE_FEDERATION:
            return self._delete(federation)
        if operation.action in (Action.CREATE_FEDERATION, Action.UPDATE_FEDERATION) and not self._has_listed:
            self._has_listed = self._list_members(federation)
            return None
        turns = self._catch_up(operation)
        verb, chosen = waves.next_step(turns, operation.parameters.get("gates_passed"))
        if verb == "stop":
            untouched = [turn for turn in turns if turn.state == "pending"]
            rest = f". Not touched: {waves.names(untouched)}" if untouched else ""
            raise MoorageError("; ".join(f"{turn.name}: {turn.reason}" for turn in chosen) + rest)
        if verb == "done":
            if operation.action is Action.APPLY_FEDERATION:
                with self._journal.writing() as tx:
                    tx.federations.set_manifest(
                        federation.uuid, self._manifest(tx, operation) or "", self._parts.sealer
                    )
            return _CLOSING_WORDS[operation.action]
        if verb == "await":
            self._wait(f"{chosen[0].name}: {chosen[0].reason}")
        elif operation.paused:
            self._wait("Waiting for someone to resume it")
        elif verb == "gate":
            self._gate(operation, chosen)
        else:
            self._start(operation, turns, chosen)
        return None

    def has_wound_down(self, operation: Operation) -> bool:
        """After a cancel, the members' own operations end first, so that the report on them is true."""
        for turn in self._catch_up(operation):
            if turn.state in ("queued", "running"):
                with self._journal.writing() as tx:
                    if child := tx.operations.get(turn.operation_id or ""):
                        intake.steer(tx, self._parts.queue, child, "cancel")
                # One that waits behind other work would end only when its turn comes.
                if turn.state == "running":
                    time.sleep(0.2)
                    return False
        return True

    def _catch_up(self, operation: Operation) -> list[Turn]:
        """With what each member's own operation says now."""
        stored = [Turn(**item) for item in operation.parameters.get("members", ())]
        turns = []
        with self._parts.database.read() as tx:
            for turn in stored:
                child = tx.operations.get(turn.operation_id) if turn.operation_id else None
                turns.append(replace(turn, state=child.state.value, reason=child.reason) if child else turn)
                if child and not child.state.finished and child.uuid not in self._listening:
                    self._listening[child.uuid] = self._parts.queue.bell.listen(child.uuid, self._pace.wake)
        if turns != stored:
            self._journal.keep(members=list(map(asdict, turns)))
        for before, turn in zip(stored, turns, strict=True):
            if turn.state == "succeeded" != before.state:
                self._journal.note(f"{turn.name}: {turn.reason}")
        return turns

    def close(self) -> None:
        for stop in self._listening.values():
            stop()

    def _start(self, operation: Operation, turns: Sequence[Turn], chosen: Sequence[Turn]) -> None:
        """The members' operations and our note of them are one write, so none is started twice."""
        with self._journal.writing() as tx:
            started = {turn: self._begin(tx, operation, turn) for turn in chosen}
            self._journal.keep_in(tx, members=[asdict(started.get(turn, turn)) for turn in turns])
        if begun := [turn for turn in started.values() if turn.operation_id]:
            self._journal.note(f"Wave {chosen[0].wave} of {max(turn.wave for turn in turns)}: {waves.names(begun)}")

    def _begin(self, tx: Transaction, operation: Operation, turn: Turn) -> Turn:
        federation, cluster = tx.federations.get(operation.cluster_id), tx.clusters.get(turn.cluster_id)
        if not (federation and cluster and cluster.uuid in federation.member_ids):
            return replace(turn, state="skipped", reason="It has left the federation")
        try:
            changes.check_changeable(cluster)
            if operation.action is Action.UPGRADE_FEDERATION:
                child = self._upgrade(tx, operation, cluster)
            elif manifest := self._manifest(tx, operation):
                name, packed = self._parts.charts().for_member(json.loads(manifest), cluster.uuid)
                child = applying.submit(self._parts, tx, cluster, operation.user_id, name, packed)
            else:
                return replace(turn, state="skipped", reason="The federation has no manifest")
        except StorageError:
            raise
        except MoorageError as error:
            return replace(turn, state="failed", reason=str(error))
        return replace(turn, state="queued", reason=child.reason, operation_id=child.uuid)

    def _upgrade(self, tx: Transaction, operation: Operation, cluster: Cluster) -> Operation:
        prepared = operation.parameters["upgrades"][cluster.uuid]
        is_upgrading = any("moves" in item.parameters for item in tx.operations.unfinished(cluster.uuid))
        if is_upgrading or upgrade.starting_point(cluster) != prepared["starting_point"]:
            raise MoorageError("Its templates or node groups have changed since the pre-flight")
        return intake.submit(
            *(tx, self._parts.queue, cluster, Action.UPGRADE, operation.user_id),
            f"Accepted an upgrade with the federation {operation.cluster_name}",
            groups=[cluster.group(move["group"]) for move in prepared["moves"]],
            parameters={**prepared, "inspect": True},
            minutes=operation.parameters["request"]["timeout"],
        )

    def _manifest(self, tx: Transaction, operation: Operation) -> str | None:
        if operation.action is Action.APPLY_FEDERATION:
            return tx.operations.payload(operation.uuid, self._parts.sealer)
        return tx.federations.manifest(operation.cluster_id, self._parts.sealer)

    def _gate(self, operation: Operation, upgraded: Sequence[Turn]) -> None:
        """All that were upgraded must be healthy from the end of their wave until the soak is over."""
        with self._parts.database.read() as tx:
            clusters = list(filter(None, (tx.clusters.get(turn.cluster_id) for turn in upgraded)))
            targets = self._parts.targets(tx, clusters)
            children = filter(None, (tx.operations.get(turn.operation_id or "") for turn in upgraded))
            ended_at = max((child.finished_at or child.created_at for child in children), default=operation.created_at)
        for target in targets:
            if (found := checkup.look(self._parts, target).cluster).health_status != "HEALTHY":
                reasons = {
                    key: value for key, value in found.health_status_reason.items() if value not in ("ok", "True")
                }
                causes = ", ".join(f"{key}: {value}" for key, value in reasons.items())
                raise MoorageError(
                    f"{found.name} is {found.health_status} after its upgrade ({causes}), so no more follow"
                )
        wave, soak = max(turn.wave for turn in upgraded), operation.parameters["soak_seconds"]
        if datetime.now(UTC) < ended_at + timedelta(seconds=soak):
            self._wait(f"Waiting for {waves.names(upgraded)} to stay healthy for {soak} s")
        else:
            self._journal.keep(gates_passed=[*operation.parameters["gates_passed"], wave])

    def _list_members(self, federation: Federation) -> bool:
        try:
            inventory.write(self._parts, federation)
        except UnavailableError as error:
            self._pace.check_deadline(f"trying again and again: {error}")
            self._journal.note(f"Waiting to try again: {error}")
            self._pace.rest(_LOOK_SECONDS)
            return False
        return True

    def _delete(self, federation: Federation | None) -> str:
        words = "The federation is deleted; its clusters and their workloads stay"
        if federation:
            try:
                inventory.write(self._parts, federation, remove=True)
            except MoorageError as error:
                words += f". Could not remove its ClusterProfiles: {error}"
            with self._journal.writing() as tx:
                tx.federations.delete(federation.uuid)
        return words

    def _wait(self, words: str) -> None:
        self._journal.note(words)
        self._pace.renew_deadline()
        self._pace.rest(_LOOK_SECONDS)
