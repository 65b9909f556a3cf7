"""Accepts an operation: the wanted state, the new statuses, its row and its queue entry, in one transaction."""

import uuid
from collections.abc import Iterable, Mapping
from datetime import UTC, datetime
from typing import Any

from moorage.model import lifecycle
from moorage.model.cluster import DEFAULT_TIMEOUT_MINUTES, Cluster, NodeGroup
from moorage.model.operation import Action, Operation
from moorage.operations.queue import Queue
from moorage.store.database import Transaction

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
    operation = Operation(
        uuid=str(uuid.uuid4()),
        cluster_id=cluster.uuid,
        cluster_name=wanted.name,
        project_id=cluster.project_id,
        user_id=user_id,
        action=action,
        nodegroups=tuple(group.uuid for group in groups),
        timeout_seconds=60 * (minutes or _OWN_MINUTES.get(action) or cluster.create_timeout or DEFAULT_TIMEOUT_MINUTES),
        parameters=dict(parameters or {}),
        reason=lifecycle.QUEUED,
        created_at=datetime.now(UTC),
    )
    for earlier in tx.operations.unfinished(cluster.uuid):
        if _supersedes(operation, earlier):
            tx.operations.update(earlier.uuid, superseded=True)
    tx.clusters.save(cluster, lifecycle.accepted(wanted, operation))
    sequence = tx.operations.add(operation)
    tx.operations.add_event(operation.uuid, summary)
    queue.enqueue(tx, operation, sequence)
    return operation


def _supersedes(operation: Operation, earlier: Operation) -> bool:
    if operation.action is Action.DELETE_NODEGROUP:
        return earlier.nodegroups == operation.nodegroups
    return operation.action is Action.DELETE
