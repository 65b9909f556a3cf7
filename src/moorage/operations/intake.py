"""Accepts an operation: its row, the cluster's new status and the queue entry, in the caller's transaction."""

import uuid
from collections.abc import Mapping
from datetime import UTC, datetime

from moorage.model.cluster import DEFAULT_TIMEOUT_MINUTES, Cluster
from moorage.model.operation import STATUSES, Action, Operation
from moorage.operations.queue import Queue
from moorage.store.database import Transaction

_RESTART_MINUTES = 10
_ACCEPTED = {
    Action.CREATE: "Accepted a new cluster",
    Action.RESTART: "Found machines stopped",
    Action.LOAD_IMAGE: "Accepted an image archive",
    Action.DELETE: "Accepted the delete",
}


def submit(
    tx: Transaction,
    queue: Queue,
    cluster: Cluster,
    action: Action,
    user_id: str | None,
    parameters: Mapping[str, str] | None = None,
) -> Operation:
    minutes = {Action.CREATE: cluster.create_timeout, Action.RESTART: _RESTART_MINUTES}.get(action)
    operation = Operation(
        uuid=str(uuid.uuid4()),
        cluster_id=cluster.uuid,
        cluster_name=cluster.name,
        project_id=cluster.project_id,
        user_id=user_id,
        action=action,
        timeout_seconds=60 * (minutes or DEFAULT_TIMEOUT_MINUTES),
        parameters=dict(parameters or {}),
        reason="Waiting for its turn",
        created_at=datetime.now(UTC),
    )
    if action is Action.DELETE:
        tx.operations.request_cancel(cluster.uuid)
    if action in STATUSES and action is not Action.CREATE:
        tx.clusters.set_status(cluster.uuid, STATUSES[action].in_progress, _ACCEPTED[action])
    sequence = tx.operations.add(operation)
    tx.operations.add_event(operation.uuid, _ACCEPTED[action])
    queue.enqueue(tx, operation, sequence)
    return operation
