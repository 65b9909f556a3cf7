"""Federations: the list, a page for each, and their members. Their rollouts begin in `upgrades` and `manifests`."""

from functools import partial

from starlette.responses import Response

from moorage.model.lookup import as_uuid
from moorage.reconcile.waves import Order
from moorage.services import dashboard, federation_rollouts, federations
from moorage.web import paging
from moorage.web.forms import Form
from moorage.web.page_request import PageRequest, Pages

pages = Pages()
ORDER_FIELDS = ("canary", "members_at_once", "in_window")


@pages.at("/federations")
def list_federations(request: PageRequest) -> Response:
    find = partial(federations.list_federations, request.context, request.caller, whole=True)
    return request.render(
        "federations.html", listing=paging.read(request.form, find, lambda view: view.federation.uuid)
    )


@pages.at("/new-federation", "GET POST", slow=True)
def create(request: PageRequest) -> Response:
    context, caller, form = request.context, request.caller, request.form
    context.policy.require(caller, "federation:create")
    if request.is_post:
        name, host = form.cluster_name("name"), form.text("host", "Choose the host cluster")
        if not form.errors:
            with form.catching(name="^The name "):
                operation = federations.create_federation(context, caller, name, host, form.checked("member"), {})
                return request.redirect(f"/federations/{operation.cluster_id}")
    return request.render("new_federation.html", free=dashboard.free_clusters(context, caller))


@pages.at("/federations/{subject}")
def show(request: PageRequest) -> Response:
    context, caller, marker = request.context, request.caller, as_uuid(request.form.raw("before"))
    view = federations.get_federation(context, caller, request.subject)
    if request.subject != (uuid := view.federation.uuid):  # Only a UUID still finds it once it is renamed.
        return request.redirect(f"/federations/{uuid}")
    return request.render(
        "federation.html",
        view=view,
        allowed_actions=dashboard.federation_actions(context, caller, view),
        history=dashboard.history(context, caller, uuid, marker) if request.may("operation:get") else None,
    )


@pages.at("/federations/{subject}/members", "GET POST", slow=True)
def change_members(request: PageRequest) -> Response:
    context, caller, form = request.context, request.caller, request.form
    view = dashboard.get_federation(request.context, request.caller, request.subject, "federation:update")
    federation = view.federation
    if request.is_post:
        joining, leaving = form.checked("join"), form.checked("leave")
        with form.catching():
            if joining or leaving:
                federations.update_federation(context, caller, federation.uuid, joining=joining, leaving=leaving)
            return request.redirect(f"/federations/{federation.uuid}")
    else:
        form.values = {}
    host = [view.host] * (view.host.uuid not in federation.member_ids)
    free = [*host, *dashboard.free_clusters(context, caller)] if federation.project_id == caller.project_id else []
    return request.render("members.html", view=view, free=free)


@pages.at("/federations/{subject}/resume", "POST", slow=True)
def resume(request: PageRequest) -> Response:
    operation = federation_rollouts.resume(request.context, request.caller, request.subject)
    return request.redirect(f"/federations/{operation.cluster_id}")


@pages.at("/federations/{subject}/delete", "GET POST", slow=True)
def delete(request: PageRequest) -> Response:
    view, form = (
        dashboard.get_federation(request.context, request.caller, request.subject, "federation:delete"),
        request.form,
    )
    if not request.is_post:
        form.values = {}  # A link must not be able to fill in the confirmation.
    elif form.confirms("federation", view.federation.name, "deleted"):
        with form.catching():
            federations.delete_federation(request.context, request.caller, view.federation.uuid)
            return request.redirect("/federations")
    return request.render("delete_federation.html", view=view)


def order(form: Form) -> Order:
    return Order(
        canary=form.text("canary") or None,
        members_at_once=form.number("members_at_once", 1),
        in_window=form.flag("in_window"),
    )
