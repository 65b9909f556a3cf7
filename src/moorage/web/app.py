"""Puts the pages together, and gives every reply the headers that confine it."""

from pathlib import Path

from starlette.applications import Starlette
from starlette.datastructures import MutableHeaders
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Mount
from starlette.staticfiles import StaticFiles
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from moorage.services.context import Context
from moorage.web import page_request
from moorage.web.pages import (
    changes,
    cluster,
    federations,
    hosts,
    manifests,
    nodegroups,
    overview,
    schedules,
    sign_in,
    snapshots,
    templates,
    upgrades,
)

_MODULES = (
    sign_in,
    overview,
    cluster,
    changes,
    nodegroups,
    upgrades,
    manifests,
    snapshots,
    schedules,
    templates,
    federations,
    hosts,
)
_HEADERS = {
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "
    "connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'",
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
}


def create_app(context: Context) -> ASGIApp:
    routes = [route for module in _MODULES for route in module.pages]
    files = Mount("/ui/static", StaticFiles(directory=Path(__file__).with_name("static")))
    app = Starlette(routes=[*routes, files], exception_handlers={HTTPException: _error, Exception: _error})
    app.router.redirect_slashes = False
    app.state.context = context

    async def confined(scope: Scope, receive: Receive, send: Send) -> None:
        scope["path"] = scope["path"].rstrip("/")
        caching = "no-cache" if scope["path"].startswith("/ui/static/") else "no-store"

        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update({**_HEADERS, "Cache-Control": caching})
            await send(message)

        await app(scope, receive, send_with_headers)

    return confined


def _error(request: Request, error: Exception) -> Response:
    if not isinstance(error, HTTPException):
        return page_request.error_page(500, f"The server met a fault ({type(error).__name__}); its log has the details")
    messages = {404: "There is no page at this address", 405: f"This address does not take {request.method}"}
    response = page_request.error_page(error.status_code, messages.get(error.status_code, error.detail))
    response.headers.update(error.headers or {})
    return response
