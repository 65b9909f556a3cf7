"""Puts the routes and the middleware together."""

from collections.abc import Callable
from typing import Any

from fastapi import FastAPI, Request
from fastapi.responses import JSONResponse
from starlette.concurrency import run_in_threadpool
from starlette.types import ASGIApp, Receive, Scope, Send

import moorage
from moorage.api import errors, monitoring
from moorage.api.armada.app import ArmadaApp
from moorage.api.identity import keystone, users
from moorage.api.magnum import (
    addons,
    admin,
    certificates,
    cluster_changes,
    clusters,
    discovery,
    federations,
    hosts,
    nodegroups,
    operations,
    quotas,
    schedules,
    snapshots,
    templates,
)
from moorage.api.middleware.authentication import Authentication, is_open
from moorage.api.middleware.public_url import PublicUrl
from moorage.api.middleware.request_limits import RequestLimits
from moorage.api.middleware.request_log import RequestLog
from moorage.config.settings import Settings
from moorage.services.context import Context

_CLUSTER_ROUTES = (clusters, templates, addons, cluster_changes, nodegroups, certificates, snapshots, schedules)
_OTHER_ROUTES = (federations, operations, quotas, hosts, admin, users)


def create_app(
    context: Context, settings: Settings, dashboard: ASGIApp, trouble: Callable[[], str | None] = lambda: None
) -> ASGIApp:
    magnum, armada = RequestLimits(Authentication(_magnum_app())), RequestLimits(ArmadaApp())
    pages, monitor = RequestLimits(dashboard), monitoring.Monitoring(context, settings.metrics_token, trouble)

    async def dispatch(scope: Scope, receive: Receive, send: Send) -> None:
        path = scope["path"]
        app: ASGIApp = magnum
        if path in monitoring.PATHS and scope["method"] in ("GET", "HEAD"):
            app = await run_in_threadpool(monitor.answer, Request(scope))
        elif settings.role == "worker" and path != "/healthcheck":
            message = "This replica is a worker; it serves only its health and metrics"
            app = errors.error_reply(Request(scope), 404, message)
        elif f"{path}/".startswith("/ui/"):
            app = pages
        elif f"{path}/".startswith(("/armada/", "/api/", "/versions/")):
            app = armada
        await app(scope, receive, send)

    logged = RequestLog(dispatch, context)
    return PublicUrl(logged, settings.public_url) if settings.public_url else logged


def _magnum_app() -> FastAPI:
    app = FastAPI(
        title="Moorage",
        version=moorage.__version__,
        description="OpenStack Magnum's API, with operations. Ask for a microversion with OpenStack-API-Version. "
        "A reply to a change names the operation to wait for in the header Moorage-Operation-Id.",
        generate_unique_id_function=lambda route: route.name,
        # FastAPI would build the document on the event loop, and its pages load their scripts from other sites.
        openapi_url=None,
        redirect_slashes=False,
        exception_handlers=errors.handlers(errors.from_exception),
    )
    app.add_route("/openapi.json", lambda _: JSONResponse(_openapi(app)), include_in_schema=False)
    app.include_router(discovery.router)
    for module in (*_CLUSTER_ROUTES, *_OTHER_ROUTES):
        app.include_router(module.router, prefix="/v1", responses=errors.RESPONSES)
    app.include_router(keystone.router, prefix="/identity", responses=keystone.RESPONSES)
    return app


def _openapi(app: FastAPI) -> dict[str, Any]:
    """The middleware checks tokens, where FastAPI cannot see it."""
    document = app.openapi()
    document["components"]["securitySchemes"] = {"token": {"type": "apiKey", "in": "header", "name": "X-Auth-Token"}}
    for path, methods in document["paths"].items():
        for name, method in methods.items():
            method["security"] = [] if is_open(name.upper(), path) else [{"token": []}]
            method["responses"].pop("422", None)  # FastAPI's own refusal, which we give as 400.
    return document
