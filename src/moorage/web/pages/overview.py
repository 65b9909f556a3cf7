"""The first page, with its list of clusters, and the quotas."""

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
_PREVIEW, _LONGEST_SEARCH = 5, 100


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


@pages.at("/quotas")
def list_quotas(request: PageRequest) -> Response:
    return request.render("quotas.html", quotas=dashboard.quota_use(request.context, request.caller))


def _if_allowed(read: Callable[[], Sequence[Any]]) -> Sequence[Any] | None:
    """A policy that withholds one list leaves the rest of the page."""
    try:
        return read()
    except ForbiddenError:
        return None
