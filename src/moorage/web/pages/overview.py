"""The lists: clusters, templates, federations and quotas."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from starlette.responses import Response

from moorage.model.errors import ForbiddenError
from moorage.model.lookup import Page
from moorage.services import dashboard, federations
from moorage.services.dashboard import Condition
from moorage.web.page_request import PageRequest, Pages

pages = Pages()
_CONDITIONS: dict[str, Condition] = {"busy": "busy", "troubled": "troubled"}
_PREVIEW, _LISTED, _LONGEST_SEARCH = 5, 25, 100


@pages.at("")
def overview(request: PageRequest) -> Response:
    context, caller, form = request.context, request.caller, request.form
    terms = form.raw("q").strip()[:_LONGEST_SEARCH]
    condition, page = _CONDITIONS.get(form.raw("show")), form.raw("page")[:9]
    newest = Page(limit=_PREVIEW, descending=True)
    return request.render(
        "overview.html",
        results=dashboard.search_clusters(context, caller, terms, condition, int(page) if page.isdecimal() else 1),
        query={name: value for name, value in (("q", terms), ("show", condition)) if value},
        preview=_PREVIEW,
        templates=_if_allowed(partial(dashboard.template_use, context, caller, newest)),
        federations=_if_allowed(partial(federations.list_federations, context, caller, newest, whole=True)),
        quotas=_if_allowed(partial(dashboard.quota_use, context, caller)),
    )


@pages.at("/templates")
def list_templates(request: PageRequest) -> Response:
    found = dashboard.template_use(request.context, request.caller, _page(request))
    usable = dashboard.usable_templates(request.context, request.caller) if request.may("cluster:create") else []
    uuids = {template.uuid for template in usable}
    return request.render("templates.html", templates=found[:_LISTED], has_more=len(found) > _LISTED, usable=uuids)


@pages.at("/federations")
def list_federations(request: PageRequest) -> Response:
    found = federations.list_federations(request.context, request.caller, _page(request), whole=True)
    return request.render("federations.html", federations=found[:_LISTED], has_more=len(found) > _LISTED)


@pages.at("/quotas")
def list_quotas(request: PageRequest) -> Response:
    return request.render("quotas.html", quotas=dashboard.quota_use(request.context, request.caller))


def _page(request: PageRequest) -> Page:
    return Page(limit=_LISTED + 1, marker=request.form.text("after") or None, sort_key="name")


def _if_allowed(read: Callable[[], Sequence[Any]]) -> Sequence[Any] | None:
    """A policy that withholds one list leaves the rest of the page."""
    try:
        return read()
    except ForbiddenError:
        return None
