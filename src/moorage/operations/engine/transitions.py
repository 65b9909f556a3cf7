"""An operation's changes of state. Each is one transaction with the cluster's spec and statuses, and the queue."""

import logging
import uuid
from collections.abc import Sequence
from dataclasses import replace
from datetime import UTC, datetime
from functools import partial
from typing import Literal

from moorage.model import edits, lifecycle, limits
from moorage.model.cluster import DEFAULT_TIMEOUT_MINUTES, Cluster
from moorage.model.edits import Edit
from moorage.model.errors import ThrottledError
from moorage.model.federation import Federation
from moorage.model.lifecycle import Activity
from moorage.model.operation import Operation, State
from moorage.model.status import Status
from moorage.operations.dependencies import Dependencies
from moorage.operations.engine import metrics
from moorage.operations.engine.kind import Kind, Request, Unreadable, activity_of, kind_of, type_of
from moorage.store.database import Transaction
from moorage.util import origin, tracing

log = logging.getLogger(__name__)
Verb = Literal["pause", "resume", "cancel"]


def submit(deps: Dependencies, tx: Transaction, cluster: Cluster, user_id: str | None, request: Request) -> Operation:
    """`cluster` is as this transaction has read it. `user_id` is None for what Moorage starts by itself."""
    kind, desired = request.kind, request.desired or cluster
    if kind.edits_spec:
        request = replace(request, kind=kind.replacing(edits=edits.between(cluster, desired, request.resized)))
    minutes = request.timeout_minutes or kind.timeout_minutes or cluster.create_timeout or DEFAULT_TIMEOUT_MINUTES
    operation = enqueue(deps, tx, desired, cluster.host, user_id, replace(request, timeout_minutes=minutes))
    if activity := activity_of(operation):
        tx.clusters.save(cluster, lifecycle.accepted(desired, activity))
    return operation


def enqueue(
    deps: Dependencies,
    tx: Transaction,
    subject: Cluster | Federation,
    host: str | None,
    user_id: str | None,
    request: Request,
) -> Operation:
    """`host` is that of the only replicas that may run it."""
    operation = Operation(
        uuid=str(uuid.uuid4()),
        cluster_id=subject.uuid,
        cluster_name=subject.name,
        project_id=subject.project_id,
        user_id=user_id,
        action=request.kind.action,
        nodegroups=tuple(request.groups),
        timeout_seconds=60 * (request.timeout_minutes or DEFAULT_TIMEOUT_MINUTES),
        parameters=request.kind.model_dump(mode="json"),
        reason=lifecycle.QUEUED,
        created_at=datetime.now(UTC),
    )
    unfinished = tx.operations.unfinished(subject.uuid)
    if user_id and request.kind.statuses is not lifecycle.ROLLBACK:
        _check_room(tx, operation, request.kind, len(unfinished))
    if call := origin.current.get():
        operation = replace(operation, request_id=call.request_id or None, trace_parent=tracing.parent_for_later())
        call.subject = call.subject or f"{subject.name} {subject.uuid}"
        call.detail = f"{request.summary}; operation {operation.uuid}"
    for earlier in unfinished:
        if request.kind.supersedes(operation, earlier):
            tx.operations.update(earlier.uuid, superseded=True)
    sequence = tx.operations.add(operation)
    tx.operations.add_event(operation.uuid, request.summary)
    for warning in call.warnings if call else ():
        tx.operations.add_event(operation.uuid, f"Warning: {warning}")
    deps.queue.enqueue(tx, operation, sequence, host)
    return operation


def steer(deps: Dependencies, tx: Transaction, operation: Operation, verb: Verb, *, withdraw: bool = True) -> None:
    """A running operation reads the flag between its steps. A cancel ends one that has not started at once."""
    flag, value = ("cancel_requested", True) if verb == "cancel" else ("paused", verb == "pause")
    if getattr(operation, flag) == value or operation.state.finished:
        return
    kind = kind_of(operation)
    tx.operations.update(operation.uuid, **{flag: value})
    tx.operations.add_event(operation.uuid, f"Accepted a request to {verb}")
    tx.after_commit += [partial(deps.queue.notifier.notify, key) for key in (operation.cluster_id, operation.uuid)]
    for child in filter(None, map(tx.operations.get, kind.children())):
        if verb == "cancel" or kind_of(child).pausable:
            steer(deps, tx, child, verb)
    is_waiting = operation.started_at is None and not operation.superseded
    if verb == "cancel" and withdraw and is_waiting and kind.withdrawable and kind.withdraw(deps, tx, operation):
        reason = "Cancelled on request before it started, so nothing was changed"
        finish(deps, tx, operation, State.CANCELLED, reason, tx.clusters.get(operation.cluster_id), withdrawn=True)


def rebase_later(tx: Transaction, withdrawn: Operation, own: Sequence[Edit]) -> Sequence[Edit]:
    """Takes an operation's edits out of those queued behind it, and returns the ones that none has overwritten."""
    unfinished = tx.operations.unfinished(withdrawn.cluster_id)
    for later in unfinished[[item.uuid for item in unfinished].index(withdrawn.uuid) + 1 :]:
        if (kind := kind_of(later)).edits:
            own, rebased = edits.rebase(own, kind.edits)
            tx.operations.update(later.uuid, parameters={**later.parameters, "edits": rebased})
    return own


def finish(
    deps: Dependencies,
    tx: Transaction,
    operation: Operation,
    state: State,
    reason: str,
    cluster: Cluster | None,
    *,
    withdrawn: bool = False,
) -> None:
    """`cluster` is as this transaction has read it."""
    kind, activity = kind_of(operation), activity_of(replace(operation, state=state, reason=reason))
    if isinstance(kind, Unreadable):
        abandon(deps, tx, operation, state, reason)
        return
    _close(deps, tx, operation, state, reason)
    kind.finalize(deps, tx, operation, state)
    if not (cluster and activity):
        return
    if state is State.FAILED and (request := kind.rollback(operation, cluster, reason)):
        submit(deps, tx, cluster, operation.user_id, request)
        cluster = tx.clusters.get(cluster.uuid) or cluster
    if withdrawn:
        activity = Activity(lifecycle.UPDATE, dict.fromkeys(activity.groups, lifecycle.UPDATE), reason)
    history = _history(tx, cluster) if withdrawn or (kind.keeps_failures and not activity.failed) else []
    unfinished = tx.operations.unfinished(cluster.uuid)
    after = lifecycle.ended(cluster, activity, list(filter(None, map(activity_of, unfinished))), history)
    if after is None:
        tx.clusters.delete(cluster.uuid)
        return
    tx.clusters.save(cluster, after)
    for later in unfinished if after.status is Status.CREATE_FAILED else ():
        tx.operations.update(later.uuid, superseded=True)


def abandon(deps: Dependencies, tx: Transaction, operation: Operation, state: State, reason: str) -> None:
    """Ends an operation that `finish` cannot, and trusts nothing in its row."""
    _close(deps, tx, operation, state, reason)
    cluster = tx.clusters.get(operation.cluster_id)
    if cluster and not any(map(activity_of, tx.operations.unfinished(cluster.uuid))):
        tx.clusters.save(cluster, lifecycle.abandoned(cluster, reason))


def _close(deps: Dependencies, tx: Transaction, operation: Operation, state: State, reason: str) -> None:
    now = datetime.now(UTC)
    tx.operations.update(
        operation.uuid, state=state, reason=reason, paused=False, bytes_done=None, bytes_total=None, finished_at=now
    )
    tx.operations.add_event(operation.uuid, reason)

    def announce() -> None:
        log.info("%s of %s: %s", operation.action, operation.cluster_name, reason)
        metrics.OPERATION_SECONDS.labels(operation.action, state).observe((now - operation.created_at).total_seconds())
        deps.queue.notifier.notify(operation.uuid)

    tx.after_commit.append(announce)


def _history(tx: Transaction, cluster: Cluster) -> list[Activity]:
    """The ended operations that still say whether something has failed, newest first."""
    history, succeeded = [], set()
    for item in tx.operations.newest(cluster.uuid, limits.HISTORY):
        if item.state is State.SUCCEEDED and type_of(item).keeps_failures:
            succeeded.add(item.action)  # It mends its own earlier failures, and no others.
        if item.state.finished and not item.withdrawn and item.action not in succeeded:
            history.append(activity_of(item))
    return list(filter(None, history))


def _check_room(tx: Transaction, operation: Operation, kind: Kind, queued: int) -> None:
    # What cannot be cancelled, a delete above all, is a way out of a full queue.
    if queued >= limits.QUEUED_PER_CLUSTER and kind.cancellable:
        raise ThrottledError(
            f"{operation.cluster_name} has {queued} operations waiting; let some end, or cancel them", 10
        )
    if (count := tx.operations.count_unfinished(operation.project_id)) >= limits.QUEUED_PER_PROJECT:
        raise ThrottledError(f"The project has {count} operations waiting; let some end, or cancel them", 1)
