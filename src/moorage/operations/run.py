"""One operation's loop body: observe, plan, take one step, record it.

What a run holds in memory only saves work. A new one, after a crash, goes on from the tables and from
what it observes.
"""

import threading
import time
from datetime import UTC, datetime, timedelta
from pathlib import Path

from moorage.drivers.contract import Driver, Target
from moorage.kube.connection import Access
from moorage.kube.session import KubeUnavailableError, Session
from moorage.model import planner, steps
from moorage.model.credentials import Authority
from moorage.model.errors import MoorageError
from moorage.model.observation import KubeView, Observation
from moorage.model.operation import Action, Operation
from moorage.operations import effects
from moorage.operations.bell import Bell
from moorage.operations.journal import Journal
from moorage.pki import certificates

# A wait hands control back this often, which is when DBOS checkpoints.
_LONGEST_STEP_SECONDS = 30
# Time that the server was away counts against the deadline, but a resumed operation gets a fair try.
_GRACE_AFTER_RESUME = timedelta(minutes=2)
_MOST_REPEATS = 5
_CANCEL_CHECK_SECONDS = 2


class InterruptedRun(BaseException):
    """A cancel or a shutdown. It is no Exception, so that it passes through a driver's handlers."""


class Run:
    def __init__(
        self, operation: Operation, journal: Journal, bell: Bell, uploads: Path, stopping: threading.Event
    ) -> None:
        self.journal = journal
        self._operation, self._uploads, self._stopping = operation, uploads, stopping
        self._deadline = journal.start() + timedelta(seconds=operation.timeout_seconds)
        if operation.started_at:
            self._deadline = max(self._deadline, datetime.now(UTC) + _GRACE_AFTER_RESUME)
        self._changed = threading.Event()
        self._session: Session | None = None
        self._last_change: steps.Change | None = None
        self._made: set[type] = set()
        self._repeats = 0
        self._wishes_changed = False
        self._cancel_check_due = 0.0
        self._stop_listening = bell.listen(operation.cluster_id, self._on_new_operation)

    def advance(self, driver: Driver, target: Target) -> str | None:
        """Take one step. Returns the closing words once the operation is done; raises if it has failed."""
        step = self._plan(driver, target)
        match step:
            case steps.Done():
                return self._closing_words()
            case steps.Fail(reason):
                raise MoorageError(reason)
            case steps.Wait():
                self._wait(step, driver, target)
            case _:
                self._change(step, driver, target)
        return None

    def progress(self, doing: str, done: int, total: int) -> None:
        self._check_deadline(f"at the step: {doing}")
        self.check_interrupted()
        self.journal.note(doing, done, total)

    def close(self) -> None:
        self._stop_listening()
        if self._session:
            self._session.close()

    def _plan(self, driver: Driver, target: Target) -> steps.Step:
        operation, cluster = self._operation, target.cluster
        if operation.action is Action.LOAD_IMAGE:
            return self._once(steps.LoadImage(**operation.parameters)) or steps.Done()
        seen = driver.observe(cluster)
        if operation.action is Action.DELETE:
            return planner.plan_delete(cluster, seen)
        if operation.action is Action.ROTATE_CREDENTIAL and (rotate := self._once(steps.RotateCredential())):
            return rotate
        self.journal.note_observed(cluster, seen)
        fresh = operation.action is Action.CREATE
        step = planner.plan(cluster, seen, self._view(seen, target), groups=operation.nodegroups, fresh=fresh)
        if operation.action is Action.DELETE_NODEGROUP and isinstance(step, steps.Done):
            return self._once(steps.DeleteNodeGroup(cluster.group(operation.nodegroups[0]))) or step
        return step

    def _once(self, step: steps.Change) -> steps.Change | None:
        """For a change that leaves nothing to observe. After a crash it is simply made again."""
        return None if type(step) in self._made else step

    def _view(self, seen: Observation, target: Target) -> KubeView | None:
        if self._session is None and seen.has_kubernetes and seen.api_address and seen.infrastructure_ready:
            authority = target.keys.authorities[Authority.KUBERNETES]
            lifetime = self._deadline - datetime.now(UTC) + timedelta(hours=1)
            own = certificates.issue(authority, "moorage", group=certificates.ADMIN_GROUP, lifetime=lifetime)
            access = Access(seen.api_address, authority.certificate, own.certificate, own.key)
            self._session = Session(access, self._changed.set)
            if self._operation.action is not Action.CREATE:
                self._session.catch_up(1)
        return self._session.view() if self._session else None

    def _change(self, step: steps.Change, driver: Driver, target: Target) -> None:
        doing = str(step)
        self._check_deadline(f"at the step: {doing}")
        self._repeats = self._repeats + 1 if step == self._last_change else 0
        if self._repeats >= _MOST_REPEATS:
            raise MoorageError(f"The step had no lasting effect in {_MOST_REPEATS} tries: {doing}")
        self.journal.note(doing)
        try:
            if isinstance(step, steps.KubeChange):
                assert self._session
                effects.in_kubernetes(step, self._session, driver, target)
            else:
                effects.on_machines(step, driver, target, self._uploads)
            self._made.add(type(step))
            self._last_change = step
        except KubeUnavailableError as error:
            self._last_change = None
            self.journal.note(f"Waiting for the Kubernetes API ({error})")
            self._stopping.wait(1)

    def _wait(self, wait: steps.Wait, driver: Driver, target: Target) -> None:
        """Return once the plan is no longer this wait, or the cluster's record must be read again."""
        self.journal.note(f"Waiting for {wait.subject}")
        hand_back_at = time.monotonic() + _LONGEST_STEP_SECONDS
        while time.monotonic() < hand_back_at and not self._wishes_changed:
            log = f"; the last log lines:\n{wait.log_tail}" if wait.log_tail else ""
            self._check_deadline(f"waiting for {wait.subject}{log}")
            self._changed.wait(driver.observe_every_seconds)
            self._changed.clear()
            self.check_interrupted()
            step = self._plan(driver, target)
            if not isinstance(step, steps.Wait) or step.subject != wait.subject:
                return
            wait = step
        self._wishes_changed = False

    def _check_deadline(self, where: str) -> None:
        if datetime.now(UTC) > self._deadline:
            raise MoorageError(f"Timed out after {self._operation.timeout_seconds // 60} min {where}")

    def check_interrupted(self) -> None:
        if self._stopping.is_set():
            raise InterruptedRun
        if time.monotonic() >= self._cancel_check_due:
            self._cancel_check_due = time.monotonic() + _CANCEL_CHECK_SECONDS
            if self.journal.cancel_requested():
                raise InterruptedRun

    def _on_new_operation(self) -> None:
        self._cancel_check_due = 0.0
        self._wishes_changed = True
        self._changed.set()

    def _closing_words(self) -> str:
        parameters = self._operation.parameters
        return {
            Action.CREATE: "The cluster is ready",
            Action.RESTART: "The cluster is ready again",
            Action.ROLLBACK: f"Rolled back an update that failed: {parameters.get('cause')}",
            Action.CREATE_NODEGROUP: "The node group is ready",
            Action.DELETE_NODEGROUP: "The node group is deleted",
            Action.ROTATE_CREDENTIAL: "The credential is rotated",
            Action.LOAD_IMAGE: f"Loaded {parameters.get('images')}",
            Action.DELETE: "The cluster is deleted",
        }.get(self._operation.action, "The change is complete")
