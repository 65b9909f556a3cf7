"""The statuses of a cluster and of its node groups, as operations are accepted, go on and end.

Several operations may be waiting, so `*_COMPLETE` comes only after the last, and only if no group has failed.
"""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from datetime import datetime
from typing import NamedTuple, TypeVar

from moorage.model.cluster import Cluster, NodeGroup
from moorage.model.status import Status

Record = TypeVar("Record", Cluster, NodeGroup)
QUEUED = "Waiting for its turn"


class Statuses(NamedTuple):
    busy: Status
    complete: Status | None  # None where the record is deleted.
    failed: Status


CREATE = Statuses(Status.CREATE_IN_PROGRESS, Status.CREATE_COMPLETE, Status.CREATE_FAILED)
UPDATE = Statuses(Status.UPDATE_IN_PROGRESS, Status.UPDATE_COMPLETE, Status.UPDATE_FAILED)
ROLLBACK = Statuses(Status.ROLLBACK_IN_PROGRESS, Status.ROLLBACK_COMPLETE, Status.ROLLBACK_FAILED)
DELETE = Statuses(Status.DELETE_IN_PROGRESS, None, Status.DELETE_FAILED)


class Activity(NamedTuple):
    """An operation, as far as statuses are concerned."""

    cluster: Statuses
    groups: Mapping[str, Statuses]
    """By UUID. One may have been deleted since."""
    reason: str | None = QUEUED
    failed: bool = False


def accepted(cluster: Cluster, activity: Activity) -> Cluster:
    def enter(record: Record, statuses: Statuses) -> Record:
        if record.status is Status.CREATE_IN_PROGRESS and statuses is not DELETE:
            return replace(record, status_reason=record.status_reason or QUEUED)
        reason = record.status_reason if record.status is statuses.busy else QUEUED
        return replace(record, status=statuses.busy, status_reason=reason)

    for uuid, statuses in activity.groups.items():
        cluster = cluster.with_group(enter(cluster.group(uuid), statuses))
    return enter(cluster, activity.cluster)


def working(cluster: Cluster, groups: Collection[str], reason: str, now: datetime) -> Cluster:
    changed = tuple(
        replace(group, status_reason=reason, updated_at=now) if group.uuid in groups else group
        for group in cluster.nodegroups
    )
    return replace(cluster, nodegroups=changed, status_reason=reason, updated_at=now)


def ended(
    cluster: Cluster, activity: Activity, unfinished: Sequence[Activity], history: Sequence[Activity] = ()
) -> Cluster | None:
    """None once the cluster is deleted. `unfinished` is in the order of acceptance.

    `history`, newest first, is for an operation that has mended nothing: what had failed before it stays failed.
    """
    if activity.cluster is CREATE and activity.failed:
        failed = tuple(
            replace(item, status=CREATE.failed, status_reason=activity.reason) for item in cluster.nodegroups
        )
        return replace(cluster, nodegroups=failed, status=CREATE.failed, status_reason=activity.reason)
    groups = tuple(filter(None, (_group_ended(group, activity, unfinished, history) for group in cluster.nodegroups)))
    broken = next((group for group in groups if group.status.failed), None)
    status, reason = activity.cluster.failed, activity.reason
    if unfinished:
        status, reason = unfinished[0].cluster.busy, unfinished[0].reason
    elif history and history[0].failed:
        reason = history[0].reason
    elif activity.failed:
        pass
    elif activity.cluster.complete is None:
        return None
    elif broken:
        reason = f"The node group {broken.name} is {broken.status}: {broken.status_reason}"
    else:
        status = activity.cluster.complete
    return replace(cluster, nodegroups=groups, status=status, status_reason=reason)


def abandoned(cluster: Cluster, reason: str) -> Cluster:
    """For when the last operation's own statuses are unknown: whatever was in progress has failed."""

    def fail(record: Record) -> Record:
        failed = {item.busy: item.failed for item in (CREATE, UPDATE, ROLLBACK, DELETE)}.get(record.status)
        return replace(record, status=failed, status_reason=reason) if failed else record

    return replace(fail(cluster), nodegroups=tuple(map(fail, cluster.nodegroups)))


def _group_ended(
    group: NodeGroup, activity: Activity, unfinished: Sequence[Activity], history: Sequence[Activity]
) -> NodeGroup | None:
    uuid = group.uuid
    if uuid not in activity.groups:
        return group
    if pending := [item for item in unfinished if uuid in item.groups]:
        first = next((item for item in pending if item.groups[uuid] is DELETE), pending[0])
        return replace(group, status=first.groups[uuid].busy, status_reason=first.reason)
    for item in (activity, next((item for item in history if uuid in item.groups), activity)):
        if item.failed:
            return replace(group, status=item.groups[uuid].failed, status_reason=item.reason)
    if complete := activity.groups[uuid].complete:
        return replace(group, status=complete, status_reason=activity.reason, nodes_to_remove=())
    return None
