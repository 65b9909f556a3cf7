"""Checks the token of every call to Magnum's API: here, so that a new route cannot be left open by mistake."""

import asyncio
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractAsyncContextManager, nullcontext
from contextvars import copy_context
from weakref import WeakValueDictionary

from fastapi import Request, Response
from starlette.types import ASGIApp, Receive, Scope, Send

from moorage.api import errors
from moorage.api.magnum import ansible
from moorage.api.middleware import fast_reads
from moorage.api.middleware.negotiation import negotiate
from moorage.model import limits
from moorage.model.errors import MoorageError
from moorage.services import identity

_DOCUMENTS = ("/", "/v1", "/healthcheck", "/openapi.json", "/identity", "/identity/v3")
_LOGIN = ("POST", "/identity/v3/auth/tokens")
_LARGEST_LOGIN = 64 * 1024
# Every request comes through these, and a hand-over to one of Starlette's threads takes twice as long.
_THREADS = ThreadPoolExecutor(200, "admit")


class Authentication:
    def __init__(self, app: ASGIApp) -> None:
        self._app = app
        self._changes: WeakValueDictionary[str, asyncio.Semaphore] = WeakValueDictionary()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        request = Request(scope)
        path, request.state.for_ansible = ansible.strip_prefix(scope["path"])
        scope["path"] = _canonical(path)
        if is_open(request.method, scope["path"]):
            reply = _check_login_size(request) or negotiate(request)
        else:
            try:
                reply = await asyncio.get_running_loop().run_in_executor(_THREADS, copy_context().run, _admit, request)
            except Exception as error:  # Answer, and then raise for the server to log, as FastAPI does.
                await errors.from_exception(request, error)(scope, receive, send)
                raise
        async with nullcontext() if reply else self._change_slot(request):
            await (reply or self._app)(scope, receive, send)

    def _change_slot(self, request: Request) -> AbstractAsyncContextManager[object]:
        """A change holds a thread while a cloud is asked, so one project must not be able to take every thread."""
        if request.method == "GET" or not hasattr(request.state, "caller"):
            return nullcontext()
        new = asyncio.Semaphore(limits.CHANGES_AT_ONCE_PER_PROJECT)
        return self._changes.setdefault(request.state.caller.project_id, new)


def authenticate(request: Request) -> None:
    """Sets `request.state.caller`, and counts the request against its project's rate. It blocks."""
    context, headers, call = request.state.context, request.headers, (request.method, request.state.path_as_sent)
    request.state.caller = caller = identity.authenticate(
        context, headers.get("X-Auth-Token"), call=call, service_token=headers.get("X-Service-Token")
    )
    context.throttle.admit(caller.project_id)


def is_open(method: str, path: str) -> bool:
    """Whether the call needs no token."""
    return path in _DOCUMENTS or (method, path) == _LOGIN


def _admit(request: Request) -> Response | None:
    """None passes the request on to its route."""
    try:
        authenticate(request)
        return negotiate(request) or fast_reads.answer(request)
    except MoorageError as error:
        return errors.from_exception(request, error)


def _canonical(path: str) -> str:
    """Clients leave out /v1, and add a slash at the end."""
    path = path.rstrip("/") or "/"
    return path if path in _DOCUMENTS or path.startswith(("/v1/", "/identity/")) else f"/v1{path}"


def _check_login_size(request: Request) -> Response | None:
    """Anyone may send this body, so it must be small."""
    if request.method != "POST":
        return None
    if "Transfer-Encoding" in request.headers or int(request.headers.get("Content-Length", 0)) > _LARGEST_LOGIN:
        return errors.error_reply(request, 413, f"A login needs a Content-Length of at most {_LARGEST_LOGIN} bytes")
    return None
