"""Stopping and starting a cluster, its schedule, and what is due."""

from datetime import UTC, datetime

from starlette.responses import Response

from moorage.model.errors import InvalidError
from moorage.model.schedule import MOST_KEPT, Schedule
from moorage.services import dashboard, hibernation, schedules, upgrades
from moorage.web.page_request import PageRequest, Pages

pages = Pages()
_TEXTS = ("time_zone", "snapshot_cron", "stop_cron", "start_cron", "maintenance_window")


@pages.at("/clusters/{subject}/stop", "GET POST", slow=True)
def stop(request: PageRequest) -> Response:
    cluster, _ = dashboard.get_cluster(request.context, request.caller, request.subject, "cluster:stop")
    if request.is_post:
        with request.form.catching():
            hibernation.stop_cluster(request.context, request.caller, cluster.uuid)
            return request.redirect(f"/clusters/{cluster.uuid}")
    return request.render("stop.html", cluster=cluster)


@pages.at("/clusters/{subject}/start", "POST")
def start(request: PageRequest) -> Response:
    operation = hibernation.start_cluster(request.context, request.caller, request.subject)
    return request.redirect(f"/clusters/{operation.cluster_id}")


@pages.at("/clusters/{subject}/schedule", "GET POST", slow=True)
def schedule(request: PageRequest) -> Response:
    context, caller, form = request.context, request.caller, request.form
    rule = "schedule:update" if request.is_post else "schedule:get"
    cluster, template = dashboard.get_cluster(context, caller, request.subject, rule)
    stored = schedules.get_schedule(context, caller, cluster.uuid)
    if request.is_post:
        fields: dict[str, object] = {name: form.text(name) or None for name in _TEXTS}
        fields["time_zone"] = fields["time_zone"] or "UTC"
        for name, value in fields.items():  # One by one, so that each mistake stands beside its field.
            try:
                Schedule(cluster_id="").edited({name: value}, datetime.now(UTC))
            except InvalidError as error:
                form.errors.setdefault(name, str(error))
        fields["keep_snapshots"] = form.number("keep_snapshots", 1, MOST_KEPT)
        if not form.errors:
            with form.catching(
                start_cron="same moment",
                snapshot_cron="[Ss]napshots",
                stop_cron="cannot stop",
                maintenance_window="that window",
            ):
                schedules.update_schedule(context, caller, cluster.uuid, fields)
                return request.redirect(f"/clusters/{cluster.uuid}/schedule")
    else:
        form.values = {name: str(getattr(stored, name) or "") for name in (*_TEXTS, "keep_snapshots")}
    return request.render(
        "schedule.html",
        cluster=cluster,
        due=schedules.list_due(context, caller, cluster.uuid),
        allowed_actions=dashboard.allowed_actions(context, caller, cluster, template),
    )


@pages.at("/clusters/{subject}/schedule/cancel", "POST")
def cancel_upgrade(request: PageRequest) -> Response:
    upgrades.withdraw_upgrade(request.context, request.caller, request.subject)
    return request.redirect("/maintenance")


@pages.at("/maintenance")
def list_due(request: PageRequest) -> Response:
    due = schedules.list_due(request.context, request.caller, None)
    clusters = dashboard.clusters_by_uuid(request.context, request.caller, {item.cluster_id for item in due})
    return request.render("maintenance.html", due=due, clusters=clusters)
