"""One request, as a page sees it. The session and the origin of a form are checked here, so no page can forget."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cache, cached_property, partial
from pathlib import Path
from typing import Any
from urllib.parse import parse_qsl, urlencode

import jinja2
from anyio import CapacityLimiter, to_thread
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import HTMLResponse, RedirectResponse, Response
from starlette.routing import Route

import moorage
from moorage.model import errors, limits
from moorage.model.errors import MoorageError, UnauthenticatedError
from moorage.model.identity import Caller
from moorage.services import dashboard, identity, operations
from moorage.services.context import Context
from moorage.web import formatting, nodes, session, wording
from moorage.web.forms import Form
from moorage.web.session import EarlierSessionError, Session

KEPT = "#kept"
"""At the end of an address, it has drafts.js put back what was typed there."""
_SMALL_FORM, _MOST_FIELDS = 256 * 1024, limits.NODES + 100
# Pages do not take the API's threads, and those that wait for a cluster do not take the other pages'.
_QUICK, _SLOW = CapacityLimiter(8), CapacityLimiter(16)

_templates = jinja2.Environment(
    loader=jinja2.FileSystemLoader(Path(__file__).with_name("templates")),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    auto_reload=False,
)
_templates.globals |= {
    "fmt": formatting,
    "nodes": nodes,
    "version": moorage.__version__,
    "kinds": operations,
    "now": lambda: datetime.now(UTC),
}


@dataclass
class PageRequest:
    context: Context
    http: Request
    session: Session
    form: Form
    """Of a POST; or else the query."""
    address: str
    """Where a GET leads back to: this page, or the first one if this only takes a POST."""

    @cached_property
    def caller(self) -> Caller:
        return identity.authenticate(self.context, self.session.token)

    @property
    def is_post(self) -> bool:
        return self.http.method == "POST"

    @property
    def subject(self) -> str:
        """The name or the UUID in the path."""
        return str(self.http.path_params["subject"])

    def may(self, rule: str) -> bool:
        return self.context.policy.allows(self.caller, rule)

    def render(self, template: str, code: int = 200, /, **values: object) -> Response:
        if self.form.errors:
            code = status_of(self.form.refusal) if self.form.refusal else 400
        # A manifest's faults quote the user's own keys.
        self.form.errors |= {name: self.plain(text) for name, text in self.form.errors.items() if name != "documents"}
        shared = {
            "form": self.form,
            "proof": self.session.proof,
            "user": vars(self).get("caller"),
            "may": self.may,
            "project_of": cache(lambda project_id: dashboard.project_name(self.context, self.caller, project_id)),
            "sees_all": lambda: self.context.policy.is_admin(self.caller),
            "has_hosts": "hosts" in self.context.drivers.enabled,
            "posted_from": self.address if self.is_post else None,
        }
        return _page(template, code, **shared, path=self.http.url.path, **values)

    def plain(self, message: str) -> str:
        if "caller" not in vars(self):
            return message
        return wording.plain(message, partial(dashboard.name_of, self.context, self.caller))

    def refuse(self, error: MoorageError) -> Response:
        status, back = status_of(error), None
        if isinstance(error, EarlierSessionError):
            back = "/ui/again?" + urlencode({"next": self.address.removeprefix("/ui") + KEPT})
            with suppress(MoorageError):
                self.caller  # noqa: B018 (the page then says who is signed in now)
        return self.render("error.html", status, status=status, message=self.plain(str(error)), back=back)

    def redirect(self, path: str, **query: str) -> Response:
        return RedirectResponse(f"/ui{path}{'?' * bool(query)}{urlencode(query)}", 303)

    def save_session(self, new: Session, response: Response) -> Response:
        session.write(self.http, response, self.context.sealer, new)
        return response


Page = Callable[[PageRequest], Response]


class Pages(list[Route]):
    def at(self, path: str, methods: str = "GET", **options: Any) -> Callable[[Page], None]:
        return lambda page: self.append(_route(path, page, methods, **options))


def _route(
    path: str, page: Page, methods: str, *, is_open: bool = False, slow: bool = False, most: int = _SMALL_FORM
) -> Route:
    """`most` is the size of the largest form, which is read only for someone who has signed in, or `is_open`."""

    async def serve(http: Request) -> Response:
        context: Context = http.app.state.context
        address = f"{http.url.path}?{http.url.query}".rstrip("?") if "GET" in methods else "/ui"
        request = PageRequest(context, http, session.read(http, context.sealer), Form(http.query_params), address)
        in_thread = partial(to_thread.run_sync, limiter=_QUICK)
        try:
            if not is_open:
                await in_thread(lambda: request.caller)
            if request.is_post:
                request.form = await in_thread(_parse_form, await _read_body(http, most))
                session.check_origin(http, request.session, request.form.raw("proof"))
            return await to_thread.run_sync(page, request, limiter=_SLOW if slow else _QUICK)
        except UnauthenticatedError:
            back = address.removeprefix("/ui")
            return request.redirect("/sign-in", **({"next": back + KEPT * request.is_post} if back else {}))
        except MoorageError as error:
            return await in_thread(request.refuse, error)

    return Route(f"/ui{path}", serve, methods=methods.split())


def status_of(error: MoorageError) -> int:
    """401 would need a scheme for WWW-Authenticate. A failure such as a chart's is no fault of the server."""
    status = errors.http_status(error)
    return {401: 400, 500: 422}.get(status, status)


def error_page(status: int, message: str) -> Response:
    return _page("error.html", status, user=None, posted_from=None, back=None, status=status, message=message)


def _page(template: str, code: int, /, **values: object) -> Response:
    # What users have stored may not be valid text.
    return HTMLResponse(_templates.get_template(template).render(values).encode(errors="replace"), code)


async def _read_body(request: Request, most: int) -> bytearray:
    body = bytearray()
    async for chunk in request.stream():
        body += chunk
        if len(body) > most:
            raise HTTPException(413, f"The form is larger than the limit of {most >> 10:,} KiB")
    return body


def _parse_form(body: bytearray) -> Form:
    try:
        pairs = parse_qsl(body.decode(errors="replace"), max_num_fields=_MOST_FIELDS)
    except ValueError:
        raise HTTPException(400, "The form has more fields than any of ours") from None
    return Form({name: value.replace("\r\n", "\n") for name, value in pairs})
