"""Checks the token before any of Armada's routes sees a request, as Magnum's front door does."""

import logging

from fastapi import FastAPI, Request
from starlette.concurrency import run_in_threadpool
from starlette.datastructures import MutableHeaders
from starlette.types import Message, Receive, Scope, Send

from moorage.api.armada import replies, routes
from moorage.model.errors import InvalidError, MoorageError
from moorage.model.lookup import as_uuid
from moorage.services import identity
from moorage.services.context import Context

log = logging.getLogger(__name__)
_METRICS = "/api/v1.0/metrics"
_OPEN_PATHS = ("/versions", "/api/v1.0/health", _METRICS)


class ArmadaApp:
    def __init__(self, context: Context) -> None:
        self._context = context
        self.app = FastAPI(openapi_url=None, redirect_slashes=False)
        self.app.include_router(routes.router)
        self.app.get("/versions")(_list_versions)
        replies.install_handlers(self.app)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        cluster, path = None, scope["path"].rstrip("/")
        if path.startswith("/armada/"):
            cluster, _, rest = path.removeprefix("/armada/").partition("/")
            path = f"/{rest}"
        scope["path"] = path
        request, request_id = Request(scope), scope["state"]["request_id"].removeprefix("req-")
        request.state.context, request.state.cluster, request.state.caller = self._context, cluster, None

        async def send_with_id(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message)["X-Armada-Req"] = request_id
            await send(message)

        token, marker = request.headers.get("X-Auth-Token"), request.headers.get("X-Context-Marker")
        try:
            if path not in _OPEN_PATHS or (path == _METRICS and cluster and token):
                request.state.caller = caller = await run_in_threadpool(identity.authenticate, self._context, token)
                self._context.throttle.admit(caller.project_id)
                asked = (request_id, request.method, path, caller.user_id, request.headers.get("X-End-User"), marker)
                log.info("Armada request %s: %s %r by user %s, for %r, with the marker %r", *asked)
            if marker and not as_uuid(marker):
                raise InvalidError("The header X-Context-Marker must be a UUID")
        except MoorageError as error:
            await replies.refusal(error)(scope, receive, send_with_id)
        else:
            await self.app(scope, receive, send_with_id)


async def _list_versions(request: Request) -> dict[str, dict[str, str]]:
    prefix = f"/armada/{request.state.cluster}" if request.state.cluster else ""
    return {"v1.0": {"path": f"{prefix}/api/v1.0", "status": "stable"}}
