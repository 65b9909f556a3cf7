"""Checks the token before any of Armada's routes sees a request, as the middleware does for Magnum's."""

import logging

from fastapi import FastAPI, Request
from starlette.concurrency import run_in_threadpool
from starlette.types import Receive, Scope, Send

from moorage.api import errors
from moorage.api.armada import replies, routes
from moorage.api.middleware.authentication import authenticate
from moorage.model.errors import InvalidError, MoorageError
from moorage.model.lookup import as_uuid

log = logging.getLogger(__name__)
_METRICS = "/api/v1.0/metrics"
_OPEN_PATHS = ("/versions", "/api/v1.0/health", _METRICS)


class ArmadaApp:
    def __init__(self) -> None:
        handlers = errors.handlers(replies.from_exception)
        self.app = FastAPI(openapi_url=None, redirect_slashes=False, exception_handlers=handlers)
        self.app.include_router(routes.router)
        self.app.get("/versions")(_list_versions)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        cluster, path = None, scope["path"].rstrip("/")
        if path.startswith("/armada/"):
            cluster, _, rest = path.removeprefix("/armada/").partition("/")
            path = f"/{rest}"
        scope["path"] = path
        request, request_id = Request(scope), scope["state"]["request_id"].removeprefix("req-")
        request.state.cluster, request.state.caller = cluster, None
        request.state.reply_headers["X-Armada-Req"] = request_id
        token, marker = request.headers.get("X-Auth-Token"), request.headers.get("X-Context-Marker")
        try:
            if path not in _OPEN_PATHS or (path == _METRICS and cluster and token):
                await run_in_threadpool(authenticate, request)
                user, end_user = request.state.caller.user_id, request.headers.get("X-End-User")
                message = "Armada request %s: %s %r by user %s, for %r, with the marker %r"
                log.info(message, request_id, request.method, path, user, end_user, marker)
            if marker and not as_uuid(marker):
                raise InvalidError("The header X-Context-Marker must be a UUID")
        except MoorageError as error:
            await replies.from_exception(request, error)(scope, receive, send)
        else:
            await self.app(scope, receive, send)


async def _list_versions(request: Request) -> dict[str, dict[str, str]]:
    prefix = f"/armada/{request.state.cluster}" if request.state.cluster else ""
    return {"v1.0": {"path": f"{prefix}/api/v1.0", "status": "stable"}}
