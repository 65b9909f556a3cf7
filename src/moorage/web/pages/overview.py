"""The lists: clusters, templates, federations and quotas."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from starlette.responses import Response

from moorage.model.errors import ForbiddenError
from moorage.model.lookup import Page
from moorage.services import dashboard, federations
from moorage.services.dashboard import Condition
from moorage.web.visit import Visit, route

_CONDITIONS: dict[str, Condition] = {"busy": "busy", "troubled": "troubled"}
_GLIMPSE, _LISTED, _LONGEST_SEARCH = 5, 25, 100


def overview(visit: Visit) -> Response:
    context, caller, form = visit.context, visit.caller, visit.form
    words = form.raw("q").strip()[:_LONGEST_SEARCH]
    condition, page = _CONDITIONS.get(form.raw("show")), form.raw("page")[:9]
    newest = Page(limit=_GLIMPSE, descending=True)
    return visit.show(
        "overview.html",
        results=dashboard.search_clusters(context, caller, words, condition, int(page) if page.isdecimal() else 1),
        query={name: value for name, value in (("q", words), ("show", condition)) if value},
        glimpse=_GLIMPSE,
        templates=_if_allowed(partial(dashboard.template_use, context, caller, newest)),
        federations=_if_allowed(partial(federations.list_federations, context, caller, newest, whole=True)),
        quotas=_if_allowed(partial(dashboard.quota_use, context, caller)),
    )


def list_templates(visit: Visit) -> Response:
    found = dashboard.template_use(visit.context, visit.caller, _page(visit))
    usable = dashboard.usable_templates(visit.context, visit.caller) if visit.may("cluster:create") else []
    uuids = {template.uuid for template in usable}
    return visit.show("templates.html", templates=found[:_LISTED], has_more=len(found) > _LISTED, usable=uuids)


def list_federations(visit: Visit) -> Response:
    found = federations.list_federations(visit.context, visit.caller, _page(visit), whole=True)
    return visit.show("federations.html", federations=found[:_LISTED], has_more=len(found) > _LISTED)


def list_quotas(visit: Visit) -> Response:
    return visit.show("quotas.html", quotas=dashboard.quota_use(visit.context, visit.caller))


def _page(visit: Visit) -> Page:
    return Page(limit=_LISTED + 1, marker=visit.form.text("after") or None, sort_key="name")


def _if_allowed(read: Callable[[], Sequence[Any]]) -> Sequence[Any] | None:
    """A policy that withholds one list leaves the rest of the page."""
    try:
        return read()
    except ForbiddenError:
        return None


ROUTES = [
    route("", overview),
    route("/templates", list_templates),
    route("/federations", list_federations),
    route("/quotas", list_quotas),
]
