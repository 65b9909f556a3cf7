"""What happens to every request before a route sees it.

The token is checked here, and not route by route, so that a new route cannot be left open by mistake.
"""

import asyncio
from contextlib import AbstractAsyncContextManager, nullcontext
from weakref import WeakValueDictionary

from fastapi import Request, Response
from starlette.concurrency import run_in_threadpool
from starlette.datastructures import MutableHeaders
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from moorage.api import errors
from moorage.api.magnum import ansible, common, microversion
from moorage.model import limits
from moorage.model.errors import MoorageError
from moorage.services import identity
from moorage.services.context import Context

_DOCUMENTS = ("/", "/v1", "/healthcheck", "/openapi.json", "/identity", "/identity/v3")
_LOGIN = ("POST", "/identity/v3/auth/tokens")
_LARGEST_LOGIN = 64 * 1024
_JSON_RANGES = ("application/json", "application/*", "*/*")


class FrontDoor:
    def __init__(self, app: ASGIApp, context: Context) -> None:
        self._app, self._context = app, context
        self._changing: WeakValueDictionary[str, asyncio.Semaphore] = WeakValueDictionary()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        path, for_ansible = ansible.strip_prefix(scope["path"])
        scope["path"] = _canonical(path)
        request = Request(scope)
        request.state.for_ansible = for_ansible
        reply_headers: dict[str, str] = {}

        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(reply_headers)
            await send(message)

        refusal = await self._authenticate(request)
        if refusal is None and scope["path"].startswith("/v1"):
            refusal = _negotiate_version(request, reply_headers) or _negotiate_media(request)
        async with self._turn(request) if refusal is None else nullcontext():
            await (refusal or self._app)(scope, receive, send_with_headers)

    def _turn(self, request: Request) -> AbstractAsyncContextManager[object]:
        """A change holds a thread while a cloud is asked. One project's must not take them all."""
        if request.method == "GET" or not hasattr(request.state, "caller"):
            return nullcontext()
        new = asyncio.Semaphore(limits.CHANGES_AT_ONCE_PER_PROJECT)
        return self._changing.setdefault(request.state.caller.project_id, new)

    async def _authenticate(self, request: Request) -> Response | None:
        if is_open(request.method, request.scope["path"]):
            return _check_login_size(request) if request.method == "POST" else None
        token = request.headers.get("X-Auth-Token")
        try:
            caller = await common.read(self._context, lambda: identity.recognise(self._context, token))
            request.state.caller = caller or await run_in_threadpool(identity.authenticate, self._context, token)
            self._context.throttle.admit(request.state.caller.project_id)
        except MoorageError as error:
            return errors.refusal(request, error)
        return None


def is_open(method: str, path: str) -> bool:
    """Whether the call needs no token."""
    return path in _DOCUMENTS or (method, path) == _LOGIN


def _canonical(path: str) -> str:
    """Clients leave out /v1, and add a slash at the end."""
    path = path.rstrip("/") or "/"
    return path if path in _DOCUMENTS or path.startswith(("/v1/", "/identity/")) else f"/v1{path}"


def _check_login_size(request: Request) -> Response | None:
    """Anyone may send this body, so it must be small."""
    if "Transfer-Encoding" in request.headers or int(request.headers.get("Content-Length", 0)) > _LARGEST_LOGIN:
        return errors.error_reply(request, 413, f"A login needs a Content-Length of at most {_LARGEST_LOGIN} bytes")
    return None


def _negotiate_version(request: Request, reply_headers: dict[str, str]) -> Response | None:
    try:
        version = microversion.parse(",".join(request.headers.getlist(microversion.HEADER)))
    except ValueError as error:
        return errors.error_reply(request, 406, str(error))
    request.state.version = version
    request.state.names_version = microversion.HEADER in request.headers
    reply_headers |= {
        microversion.HEADER: f"{microversion.REPLY_SERVICE} {version}",
        "OpenStack-API-Minimum-Version": f"{microversion.REPLY_SERVICE} {microversion.MINIMUM}",
        "OpenStack-API-Maximum-Version": f"{microversion.REPLY_SERVICE} {microversion.MAXIMUM}",
        "Vary": microversion.HEADER,
    }
    in_range = microversion.MINIMUM <= version <= microversion.MAXIMUM
    return None if in_range else errors.unsupported_version_reply(version)


def _negotiate_media(request: Request) -> Response | None:
    accepted = request.headers.get("Accept", "").lower()
    if accepted and not any(media in accepted for media in _JSON_RANGES):
        return errors.error_reply(request, 406, "Replies are application/json, which the header Accept rules out")
    sent = request.headers.get("Content-Type", "").partition(";")[0].strip().lower()
    takes_json = request.method in ("POST", "PATCH") and not request.scope["path"].endswith("/actions/load-image")
    # Magnum's client calls the body that a CA rotation lacks application/octet-stream.
    has_body = request.headers.get("Content-Length", "0") != "0" or "Transfer-Encoding" in request.headers
    if takes_json and has_body and sent not in ("", "application/json"):
        return errors.error_reply(request, 415, f"The body must be application/json, not {sent}")
    return None
