"""Applying a manifest to a cluster or a federation. As with an upgrade, only what was planned is carried out."""

from starlette.responses import Response

from moorage.charts.deploy import Options
from moorage.charts.documents.document import Text
from moorage.charts.documents.load import Input
from moorage.charts.package import Charts
from moorage.charts.sources import hrefs
from moorage.model.limits import MANIFEST_BODY_BYTES
from moorage.model.operation import Operation
from moorage.services import dashboard, federation_rollouts, uploads
from moorage.services.armada import Armada
from moorage.services.federation_rollouts import ManifestRequest
from moorage.web.forms import Form
from moorage.web.page_request import PageRequest, Pages
from moorage.web.pages.federations import ORDER_FIELDS, order

pages = Pages()
_PLANNED = ("documents", "upload", "overrides")
_PATTERNS = {
    "upload": "^The upload",
    "own_overrides": "^With the overrides|has no member",
    "overrides": "^--set",
    "documents": "^(?!The (cluster|federation) )",
}


@pages.at("/clusters/{subject}/manifest", "GET POST", slow=True, most=MANIFEST_BODY_BYTES)
def apply_to_cluster(request: PageRequest) -> Response:
    context, caller, form = request.context, request.caller, request.form
    cluster, _ = dashboard.get_cluster(context, caller, request.subject, "cluster:change_releases")
    service = Armada(context, caller, cluster.uuid, "armada:create_endpoints")
    plan, digest = None, form.digest(*_PLANNED, "target", "cleanup")
    with form.catching(target="target.manifest", **_PATTERNS):
        if request.is_post and (sent := _sent(request)):
            options, is_planned = Options(cleanup=form.flag("cleanup")), form.raw("planned") == digest
            plan = service.apply(sent[0], options, dry_run=not is_planned, charts=sent[1])
            if isinstance(plan, Operation):
                return request.redirect(f"/clusters/{cluster.uuid}")
    return request.render("manifest.html", cluster=cluster, plan=plan, digest=digest, uploads=uploads)


@pages.at("/federations/{subject}/manifest", "GET POST", slow=True, most=MANIFEST_BODY_BYTES)
def apply_to_federation(request: PageRequest) -> Response:
    context, caller, form = request.context, request.caller, request.form
    view = dashboard.get_federation(context, caller, request.subject, "federation:update")
    context.policy.require(caller, "cluster:change_releases")
    uuid, plans, digest = view.federation.uuid, None, form.digest(*_PLANNED, *ORDER_FIELDS, "own_overrides")
    if request.is_post:
        waves, overrides = order(form), _own_overrides(form)
        with form.catching(**_PATTERNS):
            if sent := _sent(request):
                given, charts = sent
                text = hrefs.joined(list(given.documents)).decode(errors="replace")
                spec = ManifestRequest(manifest=text, charts=charts, settings=given.settings, overrides=overrides)
                if form.raw("planned") == digest:
                    federation_rollouts.apply(context, caller, uuid, spec, waves)
                    return request.redirect(f"/federations/{uuid}")
                plans = federation_rollouts.plan_apply(context, caller, uuid, spec, waves)
    else:
        form.values = {"members_at_once": "1"}
    return request.render("federation_manifest.html", view=view, plans=plans, digest=digest, uploads=uploads)


def _sent(request: PageRequest) -> tuple[Input, Charts] | None:
    """None if the form has a mistake. Documents that were pasted take the place of the upload's."""
    form = request.form
    pasted, files, target = form.raw("documents"), form.files("upload", uploads.MOST_FILES), form.text("target")
    if not (pasted.strip() or form.raw("upload")):
        form.errors["documents"] = "Paste a manifest, or upload one"
    if form.errors:
        return None
    unpacked = uploads.unpacked(files)
    documents = [Text("manifest", pasted.encode())] if pasted.strip() else uploads.documents_in(unpacked)
    given = Input(documents=documents, settings=form.lines("overrides"), target_manifest=target or None)
    return given, uploads.charts_of(request.context, given, unpacked)


def _own_overrides(form: Form) -> dict[str, list[str]]:
    found: dict[str, list[str]] = {}
    for line in form.lines("own_overrides"):
        member, space, setting = line.partition(" ")
        if not space:
            form.errors["own_overrides"] = "Begin each line with a member's name and a space"
        found.setdefault(member, []).append(setting.strip())
    return found
