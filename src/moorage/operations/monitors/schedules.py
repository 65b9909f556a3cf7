"""Queues what a cluster's schedule asks for: snapshots, stops, starts, and an upgrade that waited for its window."""

import logging
from dataclasses import replace
from datetime import UTC, datetime

from moorage.model.cluster import Cluster
from moorage.model.errors import StorageError
from moorage.model.schedule import OVERDUE_AFTER, DeferredUpgrade, Schedule
from moorage.model.snapshot import Cause
from moorage.model.status import Status
from moorage.operations.engine import transitions
from moorage.operations.engine.kind import Request, kind_of
from moorage.operations.kinds import start, stop
from moorage.operations.kinds.snapshot import Snapshot
from moorage.operations.kinds.upgrade import Upgrade
from moorage.operations.monitors.monitor import Monitor
from moorage.reconcile import upgrade
from moorage.store.database import Transaction

log = logging.getLogger(__name__)


class ScheduleMonitor(Monitor):
    def check(self) -> None:
        now = datetime.now(UTC)
        with self.deps.database.read() as tx:
            found = tx.schedules.to_look_at(now)
        for schedule, host in found:
            times = (schedule.next_snapshot_at, schedule.next_power_at, schedule.window_opens(now))
            if self.deps.replica.watches(schedule.cluster_id, host) and min(filter(None, times)) <= now:
                try:
                    self._look_at(schedule.cluster_id, now)
                except StorageError:
                    raise
                except Exception:
                    log.exception("Cannot keep the schedule of the cluster %s", schedule.cluster_id)

    def _look_at(self, cluster_id: str, now: datetime) -> None:
        """Each duty is queued and recorded in one write, so two replicas never both do it."""
        for duty in (self._snapshot, self._upgrade, self._stop_or_start):
            with self.deps.database.write(cluster_id) as tx:
                cluster = tx.clusters.get(cluster_id)
                if cluster and cluster.status is not Status.CREATE_FAILED and not cluster.status.deleting:
                    duty(tx, cluster, tx.schedules.get(cluster_id), now)

    def _snapshot(self, tx: Transaction, cluster: Cluster, schedule: Schedule, now: datetime) -> None:
        if cluster.stopped_at or not schedule.next_snapshot_at or schedule.next_snapshot_at > now:
            return
        kind = Snapshot(cause=Cause.SCHEDULE)
        if kind not in map(kind_of, tx.operations.unfinished(cluster.uuid)):
            transitions.submit(self.deps, tx, cluster, None, Request(kind, "A scheduled snapshot is due"))
        elif now - schedule.next_snapshot_at > OVERDUE_AFTER and not cluster.snapshot_problem:
            problem = f"overdue since {schedule.in_words(schedule.next_snapshot_at)}"
            tx.clusters.save(cluster, replace(cluster, snapshot_problem=problem), only_observed=True)

    def _stop_or_start(self, tx: Transaction, cluster: Cluster, schedule: Schedule, now: datetime) -> None:
        """It acts only as a time passes, so a cluster that was started by hand stays up until the next stop."""
        if not schedule.next_power_at or schedule.next_power_at > now:
            return
        tx.schedules.save(replace(schedule, next_power_at=schedule.next_power(now)))
        if schedule.should_be_stopped(now) != bool(cluster.stopped_at):
            ask = start.request if cluster.stopped_at else stop.request
            transitions.submit(self.deps, tx, cluster, None, ask(cluster, "Its scheduled time has come"))

    def _upgrade(self, tx: Transaction, cluster: Cluster, schedule: Schedule, now: datetime) -> None:
        deferred = tx.schedules.upgrade_of(cluster.uuid)
        if not deferred or deferred.problem or cluster.stopped_at or cluster.status.busy:
            return
        if schedule.window_opens(now) > now:
            return
        kind = Upgrade.model_validate(deferred.parameters).replacing(inspect=True, in_window=True)
        if problem := _what_has_changed(tx, cluster, deferred, kind):
            tx.schedules.set_upgrade(cluster.uuid, replace(deferred, problem=f"{problem}; ask for it again"))
            return
        tx.schedules.set_upgrade(cluster.uuid, None)
        summary = f"The maintenance window has opened, for the upgrade to {deferred.template_name}"
        transitions.submit(self.deps, tx, cluster, deferred.user_id, kind.request(summary, deferred.timeout_minutes))


def _what_has_changed(tx: Transaction, cluster: Cluster, deferred: DeferredUpgrade, kind: Upgrade) -> str | None:
    if upgrade.starting_point(cluster) != kind.starting_point:
        return "The cluster's templates or node groups have changed since"
    found = tx.templates.find(kind.template)
    if not found or (found[0].updated_at and found[0].updated_at > deferred.created_at):
        return f"The template {deferred.template_name} has been changed or deleted since"
    return None
