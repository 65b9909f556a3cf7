"""One request, as a page sees it. The session and the origin of a form are checked here, so no page can forget."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cached_property
from pathlib import Path
from urllib.parse import parse_qsl, urlencode

import jinja2
from anyio import CapacityLimiter, to_thread
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import HTMLResponse, RedirectResponse, Response
from starlette.routing import Route

import moorage
from moorage.model import errors
from moorage.model.errors import MoorageError, UnauthenticatedError
from moorage.model.identity import Caller
from moorage.reconcile import agenda
from moorage.services import identity
from moorage.services.context import Context
from moorage.web import nodes, session, wording
from moorage.web.forms import Form
from moorage.web.session import Session

_SMALL_FORM = 256 * 1024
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
    "say": wording,
    "nodes": nodes,
    "version": moorage.__version__,
    "is_rollout": agenda.is_rollout,
    "now": lambda: datetime.now(UTC),
}


@dataclass
class Visit:
    context: Context
    request: Request
    session: Session
    form: Form
    """Of a POST; or else the query."""

    @cached_property
    def caller(self) -> Caller:
        return identity.authenticate(self.context, self.session.token)

    @property
    def is_post(self) -> bool:
        return self.request.method == "POST"

    @property
    def subject(self) -> str:
        """The cluster or the operation that the path names."""
        return str(self.request.path_params["subject"])

    def may(self, rule: str) -> bool:
        return self.context.policy.allows(self.caller, rule)

    def show(self, template: str, code: int = 200, /, **facts: object) -> Response:
        if self.form.errors:
            code = status_of(self.form.refusal) if self.form.refusal else 400
        shared = {"form": self.form, "proof": self.session.proof, "user": vars(self).get("caller"), "may": self.may}
        return _page(template, code, **shared, path=self.request.url.path, **facts)

    def go(self, path: str, **query: str) -> Response:
        return RedirectResponse(f"/ui{path}{'?' * bool(query)}{urlencode(query)}", 303)

    def remember(self, new: Session, response: Response) -> Response:
        session.write(self.request, response, self.context.sealer, new)
        return response


Page = Callable[[Visit], Response]


def route(
    path: str, page: Page, methods: str = "GET", *, is_open: bool = False, slow: bool = False, most: int = _SMALL_FORM
) -> Route:
    """`most` is the size of the largest form, which is read only for someone who has signed in, or `is_open`."""

    async def serve(request: Request) -> Response:
        context: Context = request.app.state.context
        visit = Visit(context, request, session.read(request, context.sealer), Form(request.query_params))

        def call(work: Callable[[], object]) -> Awaitable[object]:
            return to_thread.run_sync(work, limiter=_QUICK)

        try:
            if not is_open:
                await call(lambda: visit.caller)
            if visit.is_post:
                visit.form = await _read_form(request, most)
                session.check_origin(request, visit.session, visit.form.raw("proof"))
            return await to_thread.run_sync(page, visit, limiter=_SLOW if slow else _QUICK)
        except UnauthenticatedError:
            back = f"{request.url.path}?{request.url.query}".removeprefix("/ui").rstrip("?")
            return visit.go("/sign-in", **({"next": back} if back and "GET" in methods else {}))
        except MoorageError as error:
            return visit.show("error.html", status_of(error), status=status_of(error), message=str(error))

    return Route(f"/ui{path}", serve, methods=methods.split())


def status_of(error: MoorageError) -> int:
    """401 would need a scheme for WWW-Authenticate, and a form has none."""
    return 400 if isinstance(error, errors.UnauthenticatedError) else errors.http_status(error)


def error_page(status: int, message: str) -> Response:
    return _page("error.html", status, user=None, status=status, message=message)


def _page(template: str, code: int, /, **facts: object) -> Response:
    # What users have stored may not be valid text.
    return HTMLResponse(_templates.get_template(template).render(facts).encode(errors="replace"), code)


async def _read_form(request: Request, most: int) -> Form:
    body = bytearray()
    async for chunk in request.stream():
        body += chunk
        if len(body) > most:
            raise HTTPException(413, f"The form is larger than the limit of {most >> 10:,} KiB")
    try:
        pairs = parse_qsl(body.decode(errors="replace"), max_num_fields=100)
    except ValueError:
        raise HTTPException(400, "The form has more fields than any of ours") from None
    return Form({name: value.replace("\r\n", "\n") for name, value in pairs})
