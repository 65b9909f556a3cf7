"""Gives every request its id, and records it: in the log, the metrics, the traces and the audit trail."""

import logging
import time
import uuid
from urllib.parse import quote

from starlette.concurrency import run_in_threadpool
from starlette.datastructures import Headers
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from moorage.api import monitoring
from moorage.model.errors import StorageError
from moorage.services import audit
from moorage.services.context import Context
from moorage.util import blocking, origin, tracing
from moorage.util.origin import Origin

log = logging.getLogger("moorage.requests")


class RequestLog:
    def __init__(self, app: ASGIApp, context: Context) -> None:
        self._app, self._context = app, context

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        blocking.protect_event_loop()
        began, method, path, status = time.perf_counter(), scope["method"], scope["path"][:500], 500
        request = Origin(f"req-{uuid.uuid4()}", f"{method} {path}")
        origin.current.set(request)
        # Later middleware and the routes add to these, until the reply starts.
        headers = {"X-OpenStack-Request-Id": request.request_id}
        scope.setdefault("state", {}).update(
            context=self._context, request_id=request.request_id, reply_headers=headers, path_as_sent=scope["path"]
        )

        async def audit_and_send(message: Message) -> None:
            nonlocal status
            if message["type"] == "http.response.start":
                status = message["status"]
                added = [(name.lower().encode(), value.encode()) for name, value in headers.items()]
                if request.warnings and status < 400:
                    added += [(b"moorage-warning", quote(text, safe=" ;?").encode()) for text in request.warnings]
                message["headers"] = [*message.get("headers", ()), *added]
                if method != "GET" and request.caller and not request.is_audited and (status < 400 or status == 403):
                    await self._audit("refused" if status == 403 else "accepted")
            await send(message)

        parent = Headers(scope=scope).get("traceparent")
        with tracing.span(method, parent, {"moorage.request": request.request_id}) as span:
            try:
                await self._app(scope, receive, audit_and_send)
            finally:
                seconds, route = time.perf_counter() - began, getattr(scope.get("route"), "path", "other")
                monitoring.count_request(method, route, status, seconds)
                if span:
                    span.update_name(f"{method} {route}")
                    span.set_attribute("http.response.status_code", status)
                # Without the query, which may hold a secret.
                level = logging.DEBUG if method == "GET" and status < 500 else logging.INFO
                log.log(level, "%s %r: %d in %.0f ms", method, path, status, 1000 * seconds)

    async def _audit(self, outcome: str) -> None:
        try:
            await run_in_threadpool(audit.record, self._context, outcome)
        except StorageError as error:
            log.error("A request that was %s is missing from the audit trail: %s", outcome, error)
