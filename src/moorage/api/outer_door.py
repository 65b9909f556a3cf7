"""What happens around every request, whichever part serves it: its id, its limits, and the records of it."""

import logging
import re
import time
import uuid
from dataclasses import dataclass
from urllib.parse import urlsplit

from fastapi import HTTPException, Request, Response
from starlette.concurrency import run_in_threadpool
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from moorage.api import errors
from moorage.api.monitoring import Monitor
from moorage.model import limits
from moorage.model.errors import MoorageError, StorageError
from moorage.services import site
from moorage.services.context import Context
from moorage.util import origin, tracing
from moorage.util.origin import Origin

log = logging.getLogger("moorage.requests")
_CARRIES_MANIFEST = re.compile(r"/(addons|manifest|actions/apply|actions/plan)/?$")
# An image is streamed to disk, and Armada's routes have a limit of their own.
_BOUNDED_ELSEWHERE = re.compile(r"/actions/load-image/?$|^/(armada|api)/")
_STRINGS = re.compile(rb'"[^"\\]*(?:\\.[^"\\]*)*"?', re.DOTALL)
_BRACKETS = re.compile(rb"[\[\]{}]")


@dataclass(frozen=True, kw_only=True)
class Exposure:
    serves_api: bool = True
    public_url: str | None = None


class OuterDoor:
    def __init__(self, app: ASGIApp, context: Context, monitor: Monitor, exposure: Exposure) -> None:
        self._app, self._context, self._monitor, self._exposure = app, context, monitor, exposure
        self._public = urlsplit(exposure.public_url) if exposure.public_url else None

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        began, method, path, status = time.perf_counter(), scope["method"], scope["path"], 500
        this = Origin(f"req-{uuid.uuid4()}", f"{method} {path[:500]}")
        origin.current.set(this)
        self._appear_at_the_public_url(scope)
        request = Request(scope)
        request.state.context, request.state.request_id = self._context, this.request_id

        async def send_and_note(message: Message) -> None:
            nonlocal status
            if message["type"] == "http.response.start":
                status = message["status"]
                message["headers"] = [
                    *message.get("headers", ()),
                    (b"x-openstack-request-id", this.request_id.encode()),
                ]
                if method != "GET" and this.caller and not this.is_audited and (status < 400 or status == 403):
                    await self._audit("refused" if status == 403 else "accepted")
            await send(message)

        with tracing.span(method, request.headers.get("traceparent"), {"moorage.request": this.request_id}) as span:
            try:
                app = await self._answer_here(request) or self._app
                await app(scope, receive if method == "GET" else _bounded(request, receive), send_and_note)
            finally:
                seconds, route = time.perf_counter() - began, getattr(scope.get("route"), "path", "other")
                self._monitor.count(method, route, status, seconds)
                if span:
                    span.update_name(f"{method} {route}")
                    span.set_attribute("http.response.status_code", status)
                # Without the query, which may hold a secret.
                level = logging.DEBUG if method == "GET" and status < 500 else logging.INFO
                log.log(level, "%s %r: %d in %.0f ms", method, path[:500], status, 1000 * seconds)

    async def _answer_here(self, request: Request) -> Response | None:
        path = request.scope["path"]
        if path in self._monitor.paths and request.method in ("GET", "HEAD"):
            return await run_in_threadpool(self._monitor.answer, request)
        if not self._exposure.serves_api and path != "/healthcheck":
            return errors.error_reply(request, 404, "This replica is a worker; it serves only its health and metrics")
        if "\0" in path or b"%00" in request.scope["query_string"]:
            return errors.error_reply(request, 400, "No name holds the character NUL")
        if path.startswith("/ui") and request.client:
            try:
                self._context.throttle.admit(request.client.host)
            except MoorageError as error:
                return errors.refusal(request, error)
        if (most := _most_bytes(path)) and int(request.headers.get("Content-Length", 0)) > most:
            return errors.error_reply(request, 413, _too_large(most))
        return None

    def _appear_at_the_public_url(self, scope: Scope) -> None:
        if self._public:
            others = [header for header in scope["headers"] if header[0] != b"host"]
            scope["headers"] = [*others, (b"host", self._public.netloc.encode())]
            scope["scheme"], scope["app_root_path"] = self._public.scheme, self._public.path.rstrip("/")

    async def _audit(self, outcome: str) -> None:
        try:
            await run_in_threadpool(site.audit, self._context, outcome)
        except StorageError as error:
            log.error("A request that was %s is missing from the audit trail: %s", outcome, error)


def _most_bytes(path: str) -> int | None:
    if _BOUNDED_ELSEWHERE.search(path):
        return None
    return limits.MANIFEST_BODY_BYTES if _CARRIES_MANIFEST.search(path) else limits.BODY_BYTES


def _too_large(most: int) -> str:
    return f"The body is larger than the limit of {most >> 20} MiB"


def _bounded(request: Request, receive: Receive) -> Receive:
    """For a body that comes without a length, and for one that would exhaust the parser's stack."""
    most = _most_bytes(request.scope["path"])
    is_json = most == limits.BODY_BYTES and "json" in request.headers.get("Content-Type", "json")
    size, kept = 0, bytearray()

    async def receive_and_check() -> Message:
        nonlocal size
        message = await receive()
        size += len(body := message.get("body", b""))
        if most and size > most:
            raise HTTPException(413, _too_large(most))
        if is_json:
            kept.extend(body)
            if not message.get("more_body") and _is_too_deep(kept):
                raise HTTPException(400, f"The body is nested deeper than the limit of {limits.NESTING} levels")
        return message

    return receive_and_check if most else receive


def _is_too_deep(body: bytearray) -> bool:
    depth = 0
    if body.count(b"[") + body.count(b"{") > limits.NESTING:
        for bracket in _BRACKETS.finditer(_STRINGS.sub(b"", body)):
            depth += 1 if bracket[0] in b"[{" else -1
            if depth > limits.NESTING:
                return True
    return False
