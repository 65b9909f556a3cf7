"""A cluster's page. Panels that ask the cluster itself load separately, so that a dead cluster's page still shows."""

from datetime import timedelta
from typing import Literal

from starlette.responses import Response

from moorage.model.credentials import Authority
from moorage.model.errors import InvalidError, MoorageError, NotFoundError
from moorage.model.lookup import as_uuid
from moorage.pki import certificates as pki
from moorage.pki import kubeconfig
from moorage.services import admission, certificates, dashboard, operations
from moorage.web.page_request import PageRequest, Pages

pages = Pages()
_KUBECONFIG_LIFETIME = timedelta(hours=12)
_VERBS: dict[str, Literal["pause", "resume", "cancel"]] = {"pause": "pause", "resume": "resume", "cancel": "cancel"}


@pages.at("/clusters/{subject}")
def show(request: PageRequest) -> Response:
    context, caller, marker = request.context, request.caller, as_uuid(request.form.raw("before"))
    try:
        cluster, template = dashboard.get_cluster(context, caller, request.subject)
    except NotFoundError:
        ended = (entry.operation for entry in dashboard.history(context, caller, request.subject, None).finished)
        if not (last := next((item for item in ended if item.action == "delete"), None)):
            raise
        history = dashboard.history(context, caller, request.subject, marker)
        return request.render("deleted.html", last=last, history=history)
    if request.subject != cluster.uuid:  # Only a UUID still finds it once it is renamed or deleted.
        return request.redirect(f"/clusters/{cluster.uuid}")
    return request.render(
        "cluster.html",
        cluster=cluster,
        template=template,
        groups=(cluster.masters, *cluster.workers) if request.may("nodegroup:get_all") else (),
        allowed_actions=dashboard.allowed_actions(context, caller, cluster, template),
        loose_ends=dashboard.loose_ends(context, caller, cluster),
        federation=dashboard.federation_of(context, caller, cluster),
        driver_refusal=dashboard.driver_refusal(context, caller, cluster.driver),
        history=dashboard.history(context, caller, cluster.uuid, marker) if request.may("operation:get") else None,
    )


@pages.at("/clusters/{subject}/releases", slow=True)
def show_releases(request: PageRequest) -> Response:
    cluster, template = dashboard.get_cluster(request.context, request.caller, request.subject)
    try:
        releases, error = dashboard.list_releases(request.context, request.caller, cluster.uuid), None
    except MoorageError as cause:
        releases, error = [], str(cause)
    actions = dashboard.allowed_actions(request.context, request.caller, cluster, template)
    return request.render("releases.html", cluster=cluster, releases=releases, error=error, allowed_actions=actions)


@pages.at("/clusters/{subject}/certificates", slow=True)
def show_certificates(request: PageRequest) -> Response:
    cluster, _ = dashboard.get_cluster(request.context, request.caller, request.subject)
    expiries, error = dashboard.expiries(request.context, request.caller, cluster.uuid)
    return request.render("certificates.html", cluster=cluster, expiries=expiries, error=error)


@pages.at("/clusters/{subject}/kubeconfig", "POST")
def download_kubeconfig(request: PageRequest) -> Response:
    """Its key is made for this reply, and kept nowhere."""
    context, caller, kind = request.context, request.caller, Authority.KUBERNETES
    cluster, _ = dashboard.get_cluster(context, caller, request.subject, "certificate:create")
    admission.require_kubernetes(context, cluster, "Kubeconfigs")
    if not cluster.api_address:
        raise InvalidError(f"The cluster {cluster.name} has no API: it is {cluster.status}")
    csr, key = pki.new_admin_request()
    _, certificate = certificates.sign(context, caller, cluster.uuid, kind, csr, _KUBECONFIG_LIFETIME)
    _, ca = certificates.get_ca(context, caller, cluster.uuid, kind)
    return Response(
        kubeconfig.render(cluster.name, cluster.api_address, ca, certificate, key),
        media_type="application/yaml",
        headers={"Content-Disposition": f'attachment; filename="{cluster.name}.kubeconfig"'},
    )


@pages.at("/operations/{subject}", "POST")
def steer(request: PageRequest) -> Response:
    if not (verb := _VERBS.get(request.form.raw("verb"))):
        raise InvalidError("An operation can be told to pause, resume or cancel")
    operations.steer(request.context, request.caller, request.subject, verb)
    operation, _ = operations.get_operation(request.context, request.caller, request.subject)
    section = "federations" if operations.is_of_federation(operation) else "clusters"
    return request.redirect(f"/{section}/{operation.cluster_id}")
