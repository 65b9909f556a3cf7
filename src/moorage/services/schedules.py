"""A cluster's schedule and maintenance window, and the list of what is due."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from typing import Any

from moorage.model import changes
from moorage.model.errors import ConflictError
from moorage.model.identity import Caller
from moorage.model.lookup import MAX_PAGE_SIZE
from moorage.model.schedule import Due, Schedule
from moorage.services import admission, hibernation, snapshots
from moorage.services.context import Context
from moorage.store.schedules import Agenda


def get_schedule(context: Context, caller: Caller, reference: str) -> Schedule:
    cluster = admission.find(context, caller, reference, "schedule:get", "cluster:get_one_all_projects")
    with context.database.read() as tx:
        return tx.schedules.get(cluster.uuid)


def update_schedule(context: Context, caller: Caller, reference: str, fields: Mapping[str, Any]) -> Schedule:
    """It needs no operation, and so works on a stopped cluster too. To schedule a thing takes the right to do it."""
    cluster = admission.find(context, caller, reference, "schedule:update")
    context.driver_for(caller, cluster.driver)
    for name, rule, require in (
        ("snapshot_cron", "snapshot:create", snapshots.require_snapshots),
        ("stop_cron", "cluster:stop", hibernation.require_stoppable),
        ("start_cron", "cluster:start", hibernation.require_stoppable),
    ):
        if fields.get(name):
            context.policy.require(caller, rule, cluster)
            require(context, caller, cluster)
    with context.database.write(cluster.uuid) as tx:
        changes.check_alive(cluster := context.find_again(tx, cluster))
        schedule = tx.schedules.get(cluster.uuid).edited(fields, datetime.now(UTC))
        if not schedule.maintenance_window and tx.schedules.upgrade_of(cluster.uuid):
            raise ConflictError(
                f"An upgrade waits for that window; first run: moorage maintenance cancel {cluster.name}"
            )
        tx.schedules.save(schedule)
        if not schedule.snapshot_cron and (cluster.snapshot_problem or "").startswith("overdue"):
            tx.clusters.save(cluster, replace(cluster, snapshot_problem=None), only_observed=True)
    return schedule


def list_due(context: Context, caller: Caller, reference: str | None) -> list[Due]:
    """The soonest first: of one cluster, or of all that the caller may see."""
    context.policy.require(caller, "schedule:get")
    with context.database.read() as tx:
        cluster = context.find_cluster(tx, caller, reference, "cluster:get_one_all_projects") if reference else None
        scope = context.policy.project_scope(caller, "cluster:get_all_all_projects")
        agendas = tx.schedules.agendas(None if cluster else scope, cluster.uuid if cluster else None)
    now = datetime.now(UTC)
    return sorted(item for agenda in agendas for item in _due(agenda, context.certificate_lifetime, now))[
        :MAX_PAGE_SIZE
    ]


def _due(agenda: Agenda, lifetime: timedelta, now: datetime) -> Iterator[Due]:
    schedule, whose = agenda.schedule, (agenda.schedule.cluster_id, agenda.name)
    once_started = "once the cluster is started" if agenda.stopped_at else ""
    if schedule.next_snapshot_at:
        yield Due(schedule.next_snapshot_at, *whose, "snapshot", once_started)
    if time := schedule.next_time(schedule.stop_cron, now):
        yield Due(time, *whose, "stop")
    if time := schedule.next_time(schedule.start_cron, now):
        yield Due(time, *whose, "start")
    if upgrade := agenda.upgrade:
        detail = f"To {upgrade.template_name} {once_started}".strip()
        yield Due(
            schedule.window_opens(now),
            *whose,
            "upgrade",
            f"Not started. {upgrade.problem}" if upgrade.problem else detail,
        )
    if agenda.certified_at and not agenda.stopped_at:
        time = schedule.renewal_time(agenda.certified_at, lifetime, now)
        is_outside = schedule.window_opens(time) > time
        detail = "Outside the window, as the certificates would run out first" * is_outside
        yield Due(time, *whose, "renew-certificates", detail)
