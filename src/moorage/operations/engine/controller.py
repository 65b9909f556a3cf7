"""One operation's control loop: observe, plan, take one step. It never sleeps, and it records every end."""

import logging
from collections.abc import Iterator, Set
from contextlib import suppress
from datetime import timedelta
from typing import NamedTuple

from moorage.model.errors import MoorageError, StorageError, UnavailableError
from moorage.model.operation import State
from moorage.model.status import Status
from moorage.operations.engine import transitions
from moorage.operations.engine.executor import execute
from moorage.operations.engine.kind import Kind, kind_of, type_of
from moorage.operations.engine.run import Interrupted, Run
from moorage.reconcile.steps import Change, Done, Fail, Step, Wait
from moorage.util import tracing
from moorage.util.retry import Backoff

log = logging.getLogger(__name__)
_RETRY = Backoff(first=0.5, longest=4)
_MOST_REPEATS = 5
_CLEANUP_TRIES = 4
_GRACE_AFTER_RESUME = timedelta(minutes=2)


class Ending(NamedTuple):
    state: State
    reason: str


class Controller:
    def __init__(self, run: Run) -> None:
        self.run = run
        self._has_started = False
        self._parameters, self._kind = run.operation.parameters, kind_of(run.operation)
        self._ending: Ending | None = None
        """Set while it cleans up."""
        self._given_up: list[object] = []
        self._work_left: Set[str] = frozenset()
        self._last_change: object = None
        self._repeats = self._failures = 0

    def advance(self) -> float | None:
        """Takes one step. Returns the seconds until the next, or None once the operation has ended."""
        run = self.run
        if not self._has_started:
            run.sets_status = type_of(run.operation).statuses is not None
            run.start(grace=None if self._kind.is_rollout else _GRACE_AFTER_RESUME)
            self._has_started = True
        run.refresh()
        if run.operation.state.finished:
            return None
        if run.operation.parameters is not self._parameters:
            self._parameters, self._kind = run.operation.parameters, kind_of(run.operation)
        kind = self._kind
        if run.stored is None and kind.needs_cluster:
            return self._finish(Ending(State.CANCELLED, "The cluster no longer exists"))
        if run.operation.superseded:
            never_made = run.stored and run.stored.cluster.status is Status.CREATE_FAILED
            later = (kind_of(item) for item in run.queued if kind_of(item).supersedes(item, run.operation))
            reason = "The cluster could not be made" if never_made else next(later, kind).superseding_message
            return self._finish(Ending(State.CANCELLED, reason))
        if run.operation.cancel_requested and not self._ending:
            self._begin_cleanup(Ending(State.CANCELLED, kind.cancel_message))
        with suppress(Interrupted):
            return self._clean_up(kind, self._ending) if self._ending else self._reconcile(kind)
        return 0

    def _reconcile(self, kind: Kind) -> float | None:
        try:
            try:
                delay = self._step(kind)
            except UnavailableError as error:
                self._last_change = None
                if isinstance(error, StorageError):
                    raise
                if self.run.operation.paused:
                    self.run.renew_deadline()
                self.run.check_deadline(f"trying again and again: {error}")
                return self._retry(error)
        except StorageError:
            raise
        except Exception as error:
            self._begin_cleanup(Ending(State.FAILED, self._explain(error)))
            return 0
        self._failures = 0
        return delay

    def _step(self, kind: Kind) -> float | None:
        run = self.run
        state = kind.observe(run)
        work_left = kind.work_left(state)
        if run.operation.paused or self._work_left - work_left:
            run.renew_deadline()
        self._work_left = work_left
        match step := _first(kind.steps(state)):
            case Done():
                reason = ". ".join(filter(None, (kind.closing_message(state), *run.remarks)))
                return self._finish(Ending(State.SUCCEEDED, reason))
            case Fail(reason):
                raise MoorageError(reason)
            case Wait():
                run.note(step)
                if not step.timed:
                    run.renew_deadline()
                log_tail = f"; the last log lines:\n{step.log_tail}" if step.log_tail else ""
                run.check_deadline(f"waiting for {step.subject}{log_tail}")
                return kind.poll_seconds(run)
            case _:
                run.check_deadline(f"at the step: {step}")
                attempt = step.identity, kind.fingerprint(state)
                repeats = self._repeats + 1 if attempt == self._last_change else 0
                if repeats >= _MOST_REPEATS:
                    raise MoorageError(f"The step had no lasting effect in {_MOST_REPEATS} tries: {step}")
                if self._change(step):
                    self._last_change, self._repeats = attempt, repeats
                return 0

    def _change(self, step: Change) -> bool:
        """False if a request came first, so that the plan must be made again."""
        run = self.run
        if not run.begin(str(step)):
            return False
        attributes = {"moorage.operation": run.operation.uuid, "moorage.step": str(step)}
        with run.deps.replica.acting(), tracing.span(type(step).__name__, run.operation.trace_parent, attributes):
            execute(step, run)
        run.completed.add(step)
        return True

    def _begin_cleanup(self, ending: Ending) -> None:
        self._ending, self._failures, self._last_change = ending, 0, None
        self.run.is_ending = True

    def _clean_up(self, kind: Kind, ending: Ending) -> float | None:
        step: Step | None = None
        try:
            left = (item for item in kind.cleanup_steps(self.run) if not self._has_given_up(item))
            match step := _first(left):
                case Done():
                    return self._finish(ending)
                case Fail(reason):
                    raise UnavailableError(reason)
                case Wait():
                    return kind.poll_seconds(self.run)
                case _:
                    if step.identity == self._last_change:
                        raise MoorageError("it had no effect")
                    if self._change(step):
                        self._last_change, self._failures = step.identity, 0
                    return 0
        except StorageError:
            raise
        except Exception as error:
            cause = self._explain(error)
            if isinstance(error, UnavailableError) and self._failures + 1 < _CLEANUP_TRIES:
                return self._retry(error)
        if cause not in ending.reason:
            problem = f"{step}: {cause}" if isinstance(step, Change) else cause
            log.warning("Operation %s could not clean up: %s", self.run.operation.uuid, problem)
            self._ending = ending = Ending(ending.state, f"{ending.reason}. It could not clean up ({problem})")
        if not isinstance(step, Change):
            return self._finish(ending)
        self._given_up.append(step.identity)
        return 0

    def _has_given_up(self, step: Step) -> bool:
        return isinstance(step, Change) and step.identity in self._given_up

    def _retry(self, error: Exception) -> float:
        self._failures += 1
        self.run.note(f"Waiting to try again: {error}")
        return _RETRY.delay(self._failures)

    def _explain(self, error: Exception) -> str:
        if isinstance(error, MoorageError | OSError):
            return str(error)
        log.exception("Operation %s met a fault", self.run.operation.uuid)
        return f"A fault in Moorage or its driver ({error!r}); the server's log has the details"

    def _finish(self, ending: Ending) -> float | None:
        run = self.run
        try:
            with run.transaction() as tx:
                if not run.is_current(tx):
                    return 0
                cluster = None
                if run.stored:
                    cluster = run.with_observation(run.stored.cluster)
                    tx.clusters.save(run.stored.cluster, cluster, only_observed=True)
                transitions.finish(run.deps, tx, run.operation, *ending, cluster)
        except StorageError:
            raise
        except Exception:
            log.exception("Operation %s cannot set its statuses", run.operation.uuid)
            with run.transaction() as tx:
                transitions.abandon(run.deps, tx, run.operation, State.FAILED, ending.reason)
        return None


def _first(steps: Iterator[Step]) -> Step:
    return next((step for step in steps if not isinstance(step, Done)), Done())
