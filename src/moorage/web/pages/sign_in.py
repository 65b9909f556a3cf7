"""Signing in with a password or with a ticket from `moorage ui`, and signing out."""

from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route

from moorage.model.errors import MoorageError, UnauthenticatedError, UnavailableError
from moorage.services import identity
from moorage.services.identity import Login
from moorage.web.forms import WHOLE
from moorage.web.page_request import KEPT, PageRequest, Pages, status_of
from moorage.web.session import Session

pages = Pages()
_DOMAIN = "Default"


@pages.at("/sign-in", "GET POST", is_open=True, slow=True)
def sign_in(request: PageRequest) -> Response:
    form = request.form
    if request.is_post:
        user, project = form.text("user", "Enter your user name"), form.text("project") or None
        domain = form.text("domain") or _DOMAIN
        project_domain = form.text("project_domain") or domain
        if not (password := form.raw("password")):
            form.errors["password"] = "Enter your password"
        if not form.errors:
            login = Login(user=user, password=password, project=project)
            try:
                token = identity.sign_in(request.context, login, domain, project_domain)
            except MoorageError as error:
                form.refusal = error
                if "not scoped" in str(error):
                    form.errors["project"] = "Enter a project: you have no default one"
                else:
                    form.errors["password" if isinstance(error, UnauthenticatedError) else WHOLE] = str(error)
            else:
                return request.save_session(Session(token), _onward(request))
    return _form_page(request)


@pages.at("/again", is_open=True)
def open_again(request: PageRequest) -> Response:
    """Redirects to `next`. A browser would not reload a page for a link that only adds a fragment to its address."""
    return _onward(request)


@pages.at("/enter", is_open=True)
def enter(request: PageRequest) -> Response:
    # Else any site could sign a visitor in to an account of its own, and watch what they put there.
    if request.http.headers.get("Sec-Fetch-Site", "none") != "none":
        return _form_page(request, "A link cannot sign you in; paste the address from `moorage ui` in the address bar")
    try:
        token = identity.redeem_ticket(request.context, request.form.raw("ticket"))
    except UnauthenticatedError as error:
        return _form_page(request, str(error))
    return request.save_session(Session(token, borrowed=True), request.redirect(""))


@pages.at("/sign-out", "POST", is_open=True, slow=True)
def sign_out(request: PageRequest) -> Response:
    if request.session.token and not request.session.borrowed:
        try:
            identity.sign_out(request.context, request.session.token)
        except UnavailableError as error:
            request.session, request.form.refusal = Session(), error
            return _form_page(request, f"This browser is signed out, but its token could not be revoked. {error}")
    return request.save_session(Session(), request.redirect("/sign-in"))


async def issue_ticket(request: Request) -> Response:
    """For `moorage ui`. It goes by a header and not by the cookie, so no other site can ask."""
    token = request.headers.get("X-Auth-Token", "")
    try:
        ticket = await run_in_threadpool(identity.issue_ticket, request.app.state.context, token)
        return JSONResponse({"ticket": ticket})
    except MoorageError as error:
        status = 401 if isinstance(error, UnauthenticatedError) else status_of(error)
        return JSONResponse({"error": {"message": str(error)}}, status)


def _onward(request: PageRequest) -> Response:
    """`next` is put after /ui, so it cannot lead to another site."""
    path = request.form.raw("next")
    return request.redirect(path if path.startswith(("/", "?")) else "")


def _form_page(request: PageRequest, error: str | None = None) -> Response:
    if error:
        request.form.errors[WHOLE] = error
    request.form.values.pop("password", None)
    request.form.values.setdefault("domain", _DOMAIN)
    has_draft = request.form.raw("next").endswith(KEPT)
    page = request.render("sign_in.html", keystone=request.context.keystone is not None, has_draft=has_draft)
    return request.save_session(request.session, page)


pages.append(Route("/ui/tickets", issue_ticket, methods=["POST"]))
