"""Accepts an operation: the wanted state, the new statuses, its row and its queue entry, in one transaction."""

import uuid
from collections.abc import Iterable, Mapping
from dataclasses import replace
from datetime import UTC, datetime
from functools import partial
from typing import Any, Literal

from moorage.model import lifecycle, limits
from moorage.model.cluster import DEFAULT_TIMEOUT_MINUTES, Cluster, NodeGroup
from moorage.model.errors import ThrottledError
from moorage.model.federation import Federation
from moorage.model.operation import Action, Operation
from moorage.operations.queue import Queue
from moorage.reconcile import agenda
from moorage.store.database import Transaction
from moorage.util import origin, tracing

Verb = Literal["pause", "resume", "cancel"]
_INVENTORY_MINUTES = 2
_OWN_MINUTES = {
    Action.APPLY: 7 * 24 * 60,  # Each chart has a limit of its own.
    Action.RESTART: 10,
    Action.DELETE: DEFAULT_TIMEOUT_MINUTES,
    Action.LOAD_IMAGE: DEFAULT_TIMEOUT_MINUTES,
}


def submit(
    tx: Transaction,
    queue: Queue,
    cluster: Cluster,
    action: Action,
    user_id: str | None,
    summary: str,
    *,
    wanted: Cluster | None = None,
    groups: Iterable[NodeGroup] = (),
    parameters: Mapping[str, Any] | None = None,
    minutes: int | None = None,
) -> Operation:
    """`cluster` is as this transaction has read it. `groups` are those that the operation is about."""
    wanted = wanted or cluster
    minutes = minutes or _OWN_MINUTES.get(action) or cluster.create_timeout or DEFAULT_TIMEOUT_MINUTES
    operation = _new(wanted, action, user_id, minutes, parameters)
    operation = replace(operation, nodegroups=tuple(group.uuid for group in groups))
    tx.clusters.save(cluster, lifecycle.accepted(wanted, operation))
    return _enqueue(tx, queue, operation, summary)


def submit_federal(
    tx: Transaction,
    queue: Queue,
    federation: Federation,
    action: Action,
    user_id: str,
    summary: str,
    parameters: Mapping[str, Any] | None = None,
) -> Operation:
    host = tx.clusters.get(federation.hostcluster_id)
    assert host, "a joined cluster cannot be deleted"
    # Its members' own operations have limits of their own, and this one's clock stands still for them.
    minutes = host.create_timeout or DEFAULT_TIMEOUT_MINUTES if host.status.busy else _INVENTORY_MINUTES
    return _enqueue(tx, queue, _new(federation, action, user_id, minutes, parameters), summary)


def steer(tx: Transaction, queue: Queue, operation: Operation, verb: Verb) -> None:
    """The operation reads the flag between its steps. A federation's passes it on to its members'."""
    flag, value = ("cancel_requested", True) if verb == "cancel" else ("paused", verb == "pause")
    if getattr(operation, flag) == value or operation.state.finished:
        return
    tx.operations.update(operation.uuid, **{flag: value})
    tx.operations.add_event(operation.uuid, f"Accepted a request to {verb}")
    tx.after_commit += [partial(queue.bell.ring, key) for key in (operation.cluster_id, operation.uuid)]
    for turn in operation.parameters.get("members", ()):
        child = tx.operations.get(turn["operation_id"] or "")
        if child and (verb == "cancel" or agenda.is_rollout(child)):
            steer(tx, queue, child, verb)


def _new(
    subject: Cluster | Federation,
    action: Action,
    user_id: str | None,
    minutes: int,
    parameters: Mapping[str, Any] | None,
) -> Operation:
    return Operation(
        uuid=str(uuid.uuid4()),
        cluster_id=subject.uuid,
        cluster_name=subject.name,
        project_id=subject.project_id,
        user_id=user_id,
        action=action,
        timeout_seconds=60 * minutes,
        parameters=dict(parameters or {}),
        reason=lifecycle.QUEUED,
        created_at=datetime.now(UTC),
    )


def _enqueue(tx: Transaction, queue: Queue, operation: Operation, summary: str) -> Operation:
    unfinished = tx.operations.unfinished(operation.cluster_id)
    if operation.user_id and operation.action is not Action.ROLLBACK:
        _check_room(tx, operation, len(unfinished))
    if request := origin.current.get():
        operation = replace(operation, request_id=request.request_id or None, trace_parent=tracing.parent_for_later())
        request.subject = request.subject or f"{operation.cluster_name} {operation.cluster_id}"
        request.detail = f"{summary}; operation {operation.uuid}"
    for earlier in unfinished:
        if _supersedes(operation, earlier):
            tx.operations.update(earlier.uuid, superseded=True)
        elif operation.action is Action.DELETE_FEDERATION:
            steer(tx, queue, earlier, "cancel")
    sequence = tx.operations.add(operation)
    tx.operations.add_event(operation.uuid, summary)
    queue.enqueue(tx, operation, sequence)
    return operation


def _check_room(tx: Transaction, operation: Operation, queued: int) -> None:
    if queued >= limits.QUEUED_PER_CLUSTER and operation.action not in (Action.DELETE, Action.DELETE_FEDERATION):
        raise ThrottledError(
            f"{operation.cluster_name} has {queued} operations waiting; let some end, or cancel them", 10
        )
    if (count := tx.operations.count_unfinished(operation.project_id)) >= limits.QUEUED_PER_PROJECT:
        raise ThrottledError(f"The project has {count} operations waiting; let some end, or cancel them", 1)


def _supersedes(operation: Operation, earlier: Operation) -> bool:
    if operation.action is Action.DELETE_NODEGROUP:
        return earlier.nodegroups == operation.nodegroups
    return operation.action is Action.DELETE
