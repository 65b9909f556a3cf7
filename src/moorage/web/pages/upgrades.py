"""Upgrading a cluster or a federation. It is planned first, and is started only with the fields that were planned."""

from collections.abc import Sequence

from starlette.responses import Response

from moorage.model import versions
from moorage.model.template import Template
from moorage.reconcile.upgrade import UpgradeRequest
from moorage.services import dashboard, federation_rollouts, schedules, upgrades
from moorage.web.forms import Form
from moorage.web.page_request import PageRequest, Pages
from moorage.web.pages.federations import ORDER_FIELDS, order

pages = Pages()
_PLANNED = ("template", "group", "batch", "rollback", "in_window")
_PATTERNS = {
    "force": "force the upgrade",
    "in_window": "no maintenance window",
    "group": "node group",
    "template": "^(?!The cluster .* (is|has) )",
}
_LONGEST_SOAK_MINUTES = 7 * 24 * 60


@pages.at("/clusters/{subject}/upgrade", "GET POST", slow=True)
def upgrade_cluster(request: PageRequest) -> Response:
    context, caller, form = request.context, request.caller, request.form
    cluster, template = dashboard.get_cluster(context, caller, request.subject, "cluster:upgrade")
    context.driver_for(caller, cluster.driver)
    usable = dashboard.usable_templates(context, caller)
    choices = [item for item in usable if (item.driver, item.coe) == (template.driver, template.coe)]
    report, digest = None, form.digest(*_PLANNED)
    if request.is_post:
        spec = _upgrade(form)
        if not form.errors and form.raw("planned") == digest:
            with form.catching(**_PATTERNS):
                if form.flag("in_window"):
                    upgrades.defer_upgrade(context, caller, cluster.uuid, spec)
                    return request.redirect(f"/clusters/{cluster.uuid}/schedule")
                upgrades.upgrade_cluster(context, caller, cluster.uuid, spec)
                return request.redirect(f"/clusters/{cluster.uuid}")
        if form.errors.keys() <= {"force"}:
            with form.catching(**_PATTERNS):
                report = upgrades.plan_upgrade(context, caller, cluster.uuid, spec)
    else:
        asked = {name: form.raw(name) for name in _PLANNED if form.raw(name)}
        form.values = {"template": _nearest(choices, [cluster.coe_version]), "batch": "1", **asked}
    return request.render(
        "upgrade.html",
        cluster=cluster,
        current=template,
        choices=choices,
        report=report,
        digest=digest,
        schedule=schedules.get_schedule(context, caller, cluster.uuid) if request.may("schedule:get") else None,
    )


@pages.at("/federations/{subject}/upgrade", "GET POST", slow=True)
def upgrade_federation(request: PageRequest) -> Response:
    context, caller, form = request.context, request.caller, request.form
    view = dashboard.get_federation(context, caller, request.subject, "federation:update")
    uuid, drivers = view.federation.uuid, {member.driver for member in view.members}
    usable = dashboard.usable_templates(context, caller)
    choices = [item for item in usable if item.driver in drivers and item.coe == "kubernetes"]
    plans, digest = None, form.digest(*_PLANNED, *ORDER_FIELDS, "soak")
    if request.is_post:
        spec, waves, soak = _upgrade(form), order(form), form.number("soak", 0, _LONGEST_SOAK_MINUTES)
        is_valid = not form.errors
        if is_valid and form.raw("planned") == digest:
            with form.catching():
                federation_rollouts.upgrade(context, caller, uuid, spec, waves, 60 * soak)
                return request.redirect(f"/federations/{uuid}")
        if is_valid:
            with form.catching(template="cluster template", canary="no member"):
                plans = federation_rollouts.plan_upgrade(context, caller, uuid, spec, waves)
    else:
        nearest = _nearest(choices, [member.coe_version for member in view.members])
        form.values = {"template": nearest, "batch": "1", "members_at_once": "1", "soak": "0"}
    return request.render("federation_upgrade.html", view=view, choices=choices, plans=plans, digest=digest)


def _upgrade(form: Form) -> UpgradeRequest:
    return UpgradeRequest(
        cluster_template=form.text("template", "Choose a template"),
        nodegroup=form.text("group") or None,
        max_batch_size=form.number("batch", 1),
        rollback=form.flag("rollback"),
        force=form.flag("force"),
    )


def _nearest(choices: Sequence[Template], running: Sequence[str | None]) -> str:
    """The UUID of the template with the next version up from the oldest that runs."""
    oldest = versions.parse(versions.oldest(running))
    known = [(version, item.uuid) for item in choices if (version := versions.parse(item.coe_version))]
    return min((pair for pair in known if oldest and pair[0] > oldest), default=(None, ""))[1]
