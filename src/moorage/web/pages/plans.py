"""Upgrades and manifests. Each is planned first, and is carried out only with the fields that were planned."""

from starlette.responses import Response

from moorage.charts.deploy import Options
from moorage.charts.documents.document import Text
from moorage.charts.documents.load import Input
from moorage.charts.documents.reader import MOST_BYTES
from moorage.model import versions
from moorage.model.operation import Operation
from moorage.reconcile.upgrade import UpgradeRequest
from moorage.services import dashboard, upgrades
from moorage.services.armada import Armada
from moorage.web.page_request import PageRequest, Pages

pages = Pages()


@pages.at("/clusters/{subject}/upgrade", "GET POST", slow=True)
def upgrade(request: PageRequest) -> Response:
    context, caller, form = request.context, request.caller, request.form
    cluster, template = dashboard.get_cluster(context, caller, request.subject, "cluster:upgrade")
    usable = dashboard.usable_templates(context, caller)
    choices = [item for item in usable if (item.driver, item.coe) == (template.driver, template.coe)]
    report, digest = None, form.digest("template", "group", "batch")
    if request.is_post:
        spec = UpgradeRequest(
            cluster_template=form.text("template", "Choose a template"),
            nodegroup=form.text("group") or None,
            max_batch_size=form.number("batch", 1),
            rollback=form.flag("rollback"),
            force=form.flag("force"),
        )
        patterns = {"force": "force the upgrade", "group": "node group", "template": "^(?!The cluster .* (is|has) )"}
        if not form.errors and form.raw("planned") == digest:
            with form.catching(**patterns):
                upgrades.upgrade_cluster(context, caller, cluster.uuid, spec)
                return request.redirect(f"/clusters/{cluster.uuid}")
        if form.errors.keys() <= {"force"}:
            with form.catching(**patterns):
                report = upgrades.plan_upgrade(context, caller, cluster.uuid, spec)
    else:
        running = versions.parse(cluster.coe_version)
        newer = [(new, item.uuid) for item in choices if (new := versions.parse(item.coe_version))]
        nearest = min((pair for pair in newer if running and pair[0] > running), default=(None, ""))
        form.values = {"template": nearest[1], "batch": "1"}
    return request.render(
        "upgrade.html", cluster=cluster, current=template, choices=choices, report=report, digest=digest
    )


@pages.at("/clusters/{subject}/manifest", "GET POST", slow=True, most=MOST_BYTES)
def manifest(request: PageRequest) -> Response:
    context, caller, form = request.context, request.caller, request.form
    cluster, _ = dashboard.get_cluster(context, caller, request.subject, "cluster:change_releases")
    service = Armada(context, caller, cluster.uuid, "armada:create_endpoints")
    plan, digest = None, form.digest("documents", "overrides", "target", "cleanup")
    if request.is_post:
        if not form.raw("documents").strip():
            form.errors["documents"] = "Paste a manifest, or choose its file"
        given = Input(
            documents=[Text("manifest", form.raw("documents").encode())],
            settings=[line.strip() for line in form.raw("overrides").split("\n") if line.strip()],
            target_manifest=form.text("target") or None,
        )
        if not form.errors:
            with form.catching(overrides="^--set", target="target.manifest", documents="^(?!The cluster )"):
                options = Options(cleanup=form.flag("cleanup"))
                plan = service.apply(given, options, dry_run=form.raw("planned") != digest)
                if isinstance(plan, Operation):
                    return request.redirect(f"/clusters/{cluster.uuid}")
    else:
        form.values = {}
    return request.render("manifest.html", cluster=cluster, plan=plan, digest=digest)
