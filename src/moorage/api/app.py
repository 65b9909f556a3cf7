"""Puts the routes, the error bodies and the front door together."""

from collections.abc import Callable
from functools import cache
from typing import Any

from fastapi import FastAPI
from starlette.types import ASGIApp, Receive, Scope, Send

import moorage
from moorage.api import errors, front_door
from moorage.api.identity import keystone, users
from moorage.api.magnum import (
    addons,
    certificates,
    cluster_changes,
    clusters,
    discovery,
    federations,
    nodegroups,
    operations,
    quotas,
    site,
    templates,
    upgrades,
)
from moorage.services.context import Context

_UNDER_V1 = (
    *(clusters, templates, addons, cluster_changes, upgrades, nodegroups, certificates),
    *(federations, operations, quotas, site, users),
)


def create_app(context: Context, dashboard: Callable[[], ASGIApp]) -> ASGIApp:
    app = FastAPI(
        title="Moorage",
        version=moorage.__version__,
        description="OpenStack Magnum's API, with operations. Ask for a microversion with OpenStack-API-Version.",
        generate_unique_id_function=lambda route: route.name,
        # The built-in pages load their scripts from other sites.
        docs_url=None,
        redoc_url=None,
        redirect_slashes=False,
    )
    app.include_router(discovery.router)
    for module in _UNDER_V1:
        app.include_router(module.router, prefix="/v1", responses=errors.RESPONSES)
    app.include_router(keystone.router, prefix="/identity", responses=keystone.RESPONSES)
    errors.install_handlers(app)
    _describe_authentication(app)
    magnum = front_door.FrontDoor(app, context)

    @cache
    def armada() -> ASGIApp:
        """Built on its first request, to keep an idle server small."""
        from moorage.api.armada.app import ArmadaApp

        return ArmadaApp(context)

    async def dispatch(scope: Scope, receive: Receive, send: Send) -> None:
        path = f"{scope.get('path')}/"
        is_armadas = path.startswith(("/armada/", "/api/", "/versions/"))
        await (dashboard() if path.startswith("/ui/") else armada() if is_armadas else magnum)(scope, receive, send)

    return dispatch


def _describe_authentication(app: FastAPI) -> None:
    """The front door checks tokens, where FastAPI cannot see it."""
    generate = app.openapi

    def openapi() -> dict[str, Any]:
        document = generate()
        token = {"type": "apiKey", "in": "header", "name": "X-Auth-Token"}
        document["components"]["securitySchemes"] = {"token": token}
        for path, methods in document["paths"].items():
            for name, method in methods.items():
                method["security"] = [] if front_door.is_open(name.upper(), path) else [{"token": []}]
                method["responses"].pop("422", None)  # FastAPI's own refusal, which we give as 400.
        return document

    app.openapi = openapi  # type: ignore[method-assign]
