"""One operation's loop body: observe, plan, take one step, record it.

What a run holds in memory only saves work. A new one, after a crash, goes on from the tables and from
what it observes.
"""

import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from datetime import UTC, datetime

from moorage.drivers.contract import Capability, Driver, Target
from moorage.kube.cluster_cache import ClusterCache
from moorage.model.credentials import Authority
from moorage.model.errors import MoorageError, StorageError, UnavailableError
from moorage.model.lifecycle import WITHOUT_STATUS
from moorage.model.observation import KubeView, Observation
from moorage.model.operation import Action, Operation
from moorage.operations import dependencies
from moorage.operations.dependencies import Dependencies
from moorage.operations.effects import Effects
from moorage.operations.journal import Journal
from moorage.operations.pace import Pace
from moorage.reconcile import agenda, planner, selection, steps
from moorage.reconcile.agenda import Situation

# A wait hands control back this often, and the records are read again.
_LONGEST_STEP_SECONDS = 30
_MOST_REPEATS = 5
_LONGEST_RETRY_SECONDS = 10


class Run:
    def __init__(self, own: Dependencies, operation: Operation, journal: Journal, pace: Pace) -> None:
        self._parts, self._operation, self._journal, self._pace = own, operation, journal, pace
        self._session: ClusterCache | None = None
        self._session_key: object = None
        self._stop_watching: Callable[[], None] | None = None
        self._last: Situation | None = None
        self._last_change: str | None = None
        self._made: dict[str, steps.Change] = {}
        self._repeats = self._failures = 0
        self._outdated: set[str] = set()
        self._remarks: list[str] = []

    def advance(self, operation: Operation, target: Target) -> str | None:
        """Take one step. Returns the closing words once the operation is done; raises if it has failed."""
        self._operation, driver = operation, self._parts.drivers.get(target.cluster.driver)
        target = replace(target, progress=self._pace.progress, batch_size=operation.parameters.get("batch_size", 1))
        try:
            if operation.action is Action.LOAD_IMAGE:
                self._change(steps.LoadImage(**operation.parameters), driver, target)
                return f"Loaded {operation.parameters['images']}"
            self._stop_watching = self._stop_watching or driver.on_change(target.cluster, self._pace.wake)
            match step := self._plan(driver, target):
                case steps.Done():
                    assert self._last
                    return ". ".join([agenda.closing_words(self._last), *self._remarks])
                case steps.Fail(reason):
                    raise MoorageError(reason)
                case steps.Wait():
                    self._wait(step, driver, target)
                case _:
                    self._change(step, driver, target)
            self._failures = 0
        except StorageError:
            self._last_change = None
            raise
        except UnavailableError as error:
            self._last_change, self._failures = None, self._failures + 1
            self._pace.check_deadline(f"trying again and again: {error}")
            self._journal.note(f"Waiting to try again: {error}")
            self._pace.rest(min(_LONGEST_RETRY_SECONDS, 0.25 * 2 ** min(self._failures, 6)))
        return None

    def wind_down(self, operation: Operation, target: Target) -> None:
        """After a cancel or a failure: as far as can be done at once, let every node take pods again."""
        with suppress(Exception):  # The ending must be recorded, whatever else fails.
            driver = self._parts.drivers.get(target.cluster.driver)
            if Capability.CONTROLLERS in driver.capabilities:
                if operation.cancel_requested and agenda.is_rollout(operation):
                    self._effects(driver, target).make(steps.Hold(held=True))
            elif operation.action not in (Action.CREATE, Action.DELETE, *WITHOUT_STATUS):
                seen = driver.observe(target)
                kube = self._view(seen, target)
                for step in planner.put_back(target.cluster, seen, kube, operation.nodegroups) if kube else ():
                    self._effects(driver, target).make(step)
                self._journal.note_observed(target.cluster, seen, self._view(seen, target))

    def close(self) -> None:
        if self._stop_watching:
            self._stop_watching()
        if self._session:
            self._session.close()

    def _plan(self, driver: Driver, target: Target) -> steps.Step:
        operation, cluster, seen, kube = self._operation, target.cluster, driver.observe(target), None
        if operation.action is not Action.DELETE:
            kube = self._view(seen, target)
            self._journal.note_observed(cluster, seen, kube)
        # A rollout's time is for each batch, and a pause takes none.
        outdated = {
            machine.name for group in cluster.nodegroups for machine in selection.outdated(group, seen.machines)
        }
        if operation.paused or (agenda.is_rollout(operation) and self._outdated - outdated):
            self._pace.renew_deadline()
        self._outdated = outdated
        counts_keys = operation.action in (Action.DELETE, Action.ROTATE_CREDENTIAL, Action.ROTATE_CA)
        self._last = Situation(
            operation=operation,
            cluster=cluster,
            seen=seen,
            kube=kube,
            made=self._made,
            has_controllers=Capability.CONTROLLERS in driver.capabilities,
            takes_snapshots=Capability.SNAPSHOT in driver.capabilities and seen.has_kubernetes,
            has_manifests=operation.parameters.get("manifests", False) and seen.has_kubernetes,
            credentials=len(target.keyring().credentials) if counts_keys else 0,
            generations=len(target.keyring().generations) if counts_keys else 1,
        )
        return agenda.next_step(self._last)

    def _view(self, seen: Observation, target: Target) -> KubeView | None:
        if not (seen.has_kubernetes and seen.api_address and (seen.infrastructure_ready or self._session)):
            return None
        keys, today = target.keys, datetime.now(UTC).date()
        key = (seen.api_address, keys.authorities[Authority.KUBERNETES], keys.trusted[Authority.KUBERNETES], today)
        if self._session is None or key != self._session_key:
            if self._session:
                self._session.close()
            self._session, self._session_key = (
                ClusterCache(dependencies.access(target, seen.api_address), self._pace.wake),
                key,
            )
            if self._operation.action is not Action.CREATE:
                self._session.catch_up(2)
        return self._session.view()

    def _change(self, step: steps.Change, driver: Driver, target: Target) -> None:
        doing = str(step)
        self._pace.check_deadline(f"at the step: {doing}")
        self._repeats = self._repeats + 1 if doing == self._last_change else 0
        if self._repeats >= _MOST_REPEATS:
            raise MoorageError(f"The step had no lasting effect in {_MOST_REPEATS} tries: {doing}")
        self._journal.note(doing)
        self._remarks += self._effects(driver, target).make(step)
        self._made[doing], self._last_change = step, doing

    def _effects(self, driver: Driver, target: Target) -> Effects:
        return Effects(self._parts, self._operation, self._journal, self._pace, driver, target, self._session)

    def _wait(self, wait: steps.Wait, driver: Driver, target: Target) -> None:
        """Return once the plan is no longer this wait, or the records must be read again."""
        self._journal.note(f"Waiting for {wait.subject}")
        hand_back_at = time.monotonic() + _LONGEST_STEP_SECONDS
        while time.monotonic() < hand_back_at:
            log = f"; the last log lines:\n{wait.log_tail}" if wait.log_tail else ""
            self._pace.check_deadline(f"waiting for {wait.subject}{log}")
            if self._pace.rest(driver.observe_every_seconds):
                return
            step = self._plan(driver, target)
            if not isinstance(step, steps.Wait) or step.subject != wait.subject:
                return
            wait = step
