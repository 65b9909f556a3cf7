"""The statuses of a cluster and of its groups, as operations are accepted, go on and end.

Several operations may be waiting, so `*_COMPLETE` comes only after the last, and only if no group has failed.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple, TypeVar

from moorage.model.cluster import Cluster, NodeGroup
from moorage.model.operation import Action, Operation
from moorage.model.status import Status

Record = TypeVar("Record", Cluster, NodeGroup)
WITHOUT_STATUS = (Action.LOAD_IMAGE, Action.APPLY)
QUEUED = "Waiting for its turn"


class _Statuses(NamedTuple):
    busy: Status
    complete: Status | None  # None where the record goes.
    failed: Status


_CREATE = _Statuses(Status.CREATE_IN_PROGRESS, Status.CREATE_COMPLETE, Status.CREATE_FAILED)
_UPDATE = _Statuses(Status.UPDATE_IN_PROGRESS, Status.UPDATE_COMPLETE, Status.UPDATE_FAILED)
_ROLLBACK = _Statuses(Status.ROLLBACK_IN_PROGRESS, Status.ROLLBACK_COMPLETE, Status.ROLLBACK_FAILED)
_DELETE = _Statuses(Status.DELETE_IN_PROGRESS, None, Status.DELETE_FAILED)
_OF_CLUSTER = dict.fromkeys(Action, _UPDATE) | {
    Action.CREATE: _CREATE,
    Action.ROLLBACK: _ROLLBACK,
    Action.DELETE: _DELETE,
}
_OF_GROUP = _OF_CLUSTER | {Action.CREATE_NODEGROUP: _CREATE, Action.DELETE_NODEGROUP: _DELETE}


def sets_status(operation: Operation) -> bool:
    """Whether the cluster's status tells of this operation."""
    return operation.action not in WITHOUT_STATUS and not operation.superseded


def accepted(cluster: Cluster, operation: Operation) -> Cluster:
    def enter(record: Record, statuses: _Statuses) -> Record:
        if record.status is Status.CREATE_IN_PROGRESS and statuses is not _DELETE:
            return replace(record, status_reason=record.status_reason or QUEUED)
        reason = record.status_reason if record.status is statuses.busy else QUEUED
        return replace(record, status=statuses.busy, status_reason=reason)

    if not sets_status(operation):
        return cluster
    for uuid in operation.nodegroups:
        cluster = cluster.with_group(enter(cluster.group(uuid), _OF_GROUP[operation.action]))
    return enter(cluster, _OF_CLUSTER[operation.action])


def working(cluster: Cluster, operation: Operation, reason: str) -> Cluster:
    if not sets_status(operation):
        return cluster
    for uuid in operation.nodegroups:
        cluster = cluster.with_group(replace(cluster.group(uuid), status_reason=reason))
    return replace(cluster, status_reason=reason)


def ended(
    cluster: Cluster, operation: Operation, reason: str, *, succeeded: bool, later: Sequence[Operation]
) -> Cluster | None:
    """None once the cluster is deleted. `later` holds the cluster's unfinished operations, in order."""
    if not sets_status(operation):
        return cluster
    if operation.action is Action.CREATE and not succeeded:
        failed = tuple(replace(item, status=_CREATE.failed, status_reason=reason) for item in cluster.nodegroups)
        return replace(cluster, nodegroups=failed, status=_CREATE.failed, status_reason=reason)
    later = [item for item in later if sets_status(item)]
    groups = tuple(
        result
        for group in cluster.nodegroups
        if (result := _group_ended(group, operation, reason, succeeded=succeeded, later=later))
    )
    statuses = _OF_CLUSTER[operation.action]
    status = statuses.complete if succeeded else statuses.failed
    if later:
        status, reason = _OF_CLUSTER[later[0].action].busy, QUEUED
    elif status and status.settled and (broken := next((item for item in groups if item.status.failed), None)):
        status, reason = statuses.failed, f"The node group {broken.name} is {broken.status}: {broken.status_reason}"
    return replace(cluster, nodegroups=groups, status=status, status_reason=reason) if status else None


def _group_ended(
    group: NodeGroup, operation: Operation, reason: str, *, succeeded: bool, later: Sequence[Operation]
) -> NodeGroup | None:
    if group.uuid not in operation.nodegroups:
        return group
    if following := next((item for item in later if group.uuid in item.nodegroups), None):
        return replace(group, status=_OF_GROUP[following.action].busy, status_reason=QUEUED)
    statuses = _OF_GROUP[operation.action]
    if not succeeded:
        return replace(group, status=statuses.failed, status_reason=reason)
    if statuses.complete is None:
        return None
    return replace(group, status=statuses.complete, status_reason=reason, nodes_to_remove=())
