"""Puts the routes, the error bodies and the front door together."""

from typing import Any

from fastapi import FastAPI
from starlette.types import ASGIApp

import moorage
from moorage.api.magnum import certificates, clusters, discovery, errors, nodegroups, operations, templates
from moorage.api.magnum.front_door import FrontDoor
from moorage.services.context import Context


def create_app(context: Context) -> ASGIApp:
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
    app.state.context = context
    app.include_router(discovery.router)
    for module in (templates, clusters, nodegroups, certificates, operations):
        app.include_router(module.router, prefix="/v1", responses=errors.RESPONSES)
    errors.install_handlers(app)
    _describe_authentication(app)
    return FrontDoor(app, context)


def _describe_authentication(app: FastAPI) -> None:
    """The front door checks tokens, where FastAPI cannot see it."""
    generate = app.openapi

    def openapi() -> dict[str, Any]:
        document = generate()
        token = {"type": "apiKey", "in": "header", "name": "X-Auth-Token"}
        document["components"]["securitySchemes"] = {"token": token}
        for path, methods in document["paths"].items():
            for method in methods.values():
                method["security"] = [] if path in discovery.OPEN_PATHS else [{"token": []}]
        return document

    app.openapi = openapi  # type: ignore[method-assign]
