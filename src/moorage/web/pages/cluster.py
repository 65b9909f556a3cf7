"""A cluster's page. What must be asked of the cluster itself comes apart from it, so that a dead one still shows."""

from datetime import timedelta
from typing import Literal

from starlette.responses import Response

from moorage.model.credentials import Authority
from moorage.model.errors import InvalidError, MoorageError, NotFoundError
from moorage.model.lookup import as_uuid
from moorage.model.operation import Action
from moorage.pki import certificates as pki
from moorage.pki import kubeconfig
from moorage.services import certificates, changing, dashboard, operations
from moorage.web.visit import Visit, route

_KUBECONFIG_LIFETIME = timedelta(hours=12)
_VERBS: dict[str, Literal["pause", "resume", "cancel"]] = {"pause": "pause", "resume": "resume", "cancel": "cancel"}


def show(visit: Visit) -> Response:
    context, caller, marker = visit.context, visit.caller, as_uuid(visit.form.raw("before"))
    try:
        cluster, template = dashboard.get_cluster(context, caller, visit.subject)
    except NotFoundError:
        ended = (story.operation for story in dashboard.history(context, caller, visit.subject, None).finished)
        if not (last := next((item for item in ended if item.action is Action.DELETE), None)):
            raise
        return visit.show("deleted.html", last=last, history=dashboard.history(context, caller, visit.subject, marker))
    if visit.subject != cluster.uuid:  # Only a UUID still finds it once it is renamed or deleted.
        return visit.go(f"/clusters/{cluster.uuid}")
    return visit.show(
        "cluster.html",
        cluster=cluster,
        template=template,
        groups=(cluster.masters, *cluster.workers) if visit.may("nodegroup:get_all") else (),
        offers=dashboard.offers(context, caller, cluster, template),
        history=dashboard.history(context, caller, cluster.uuid, marker) if visit.may("operation:get") else None,
    )


def show_releases(visit: Visit) -> Response:
    cluster, template = dashboard.get_cluster(visit.context, visit.caller, visit.subject)
    try:
        releases, trouble = dashboard.list_releases(visit.context, visit.caller, cluster.uuid), None
    except MoorageError as error:
        releases, trouble = [], str(error)
    offers = dashboard.offers(visit.context, visit.caller, cluster, template)
    return visit.show("releases.html", cluster=cluster, releases=releases, trouble=trouble, offers=offers)


def show_certificates(visit: Visit) -> Response:
    cluster, _ = dashboard.get_cluster(visit.context, visit.caller, visit.subject)
    expiries, trouble = dashboard.expiries(visit.context, visit.caller, cluster.uuid)
    return visit.show("certificates.html", cluster=cluster, expiries=expiries, trouble=trouble)


def download_kubeconfig(visit: Visit) -> Response:
    """Its key is made for this reply, and kept nowhere."""
    context, caller, kind = visit.context, visit.caller, Authority.KUBERNETES
    cluster, _ = dashboard.get_cluster(context, caller, visit.subject, "certificate:create")
    changing.require_kubernetes(context, cluster, "Kubeconfigs")
    if not cluster.api_address:
        raise InvalidError(f"The cluster {cluster.name} has no API: it is {cluster.status}")
    request, key = pki.new_admin_request()
    _, certificate = certificates.sign(context, caller, cluster.uuid, kind, request, _KUBECONFIG_LIFETIME)
    _, authority = certificates.get_authority(context, caller, cluster.uuid, kind)
    return Response(
        kubeconfig.render(cluster.name, cluster.api_address, authority, certificate, key),
        media_type="application/yaml",
        headers={"Content-Disposition": f'attachment; filename="{cluster.name}.kubeconfig"'},
    )


def steer(visit: Visit) -> Response:
    if not (verb := _VERBS.get(visit.form.raw("verb"))):
        raise InvalidError("An operation can be told to pause, resume or cancel")
    operations.steer(visit.context, visit.caller, visit.subject, verb)
    operation, _ = operations.get_operation(visit.context, visit.caller, visit.subject)
    return visit.go(f"/clusters/{operation.cluster_id}")


ROUTES = [
    route("/clusters/{subject}", show),
    route("/clusters/{subject}/releases", show_releases, slow=True),
    route("/clusters/{subject}/certificates", show_certificates, slow=True),
    route("/clusters/{subject}/kubeconfig", download_kubeconfig, "POST"),
    route("/operations/{subject}", steer, "POST"),
]
