"""Bypasses FastAPI for the routes that read clusters, and runs them in the thread that has just checked the token.

Clients poll these. FastAPI's routing, its dependencies and a second thread would double the cost of each call.
Only a well-formed request is taken here; FastAPI words the refusal of any other.
"""

from fastapi import Request, Response
from fastapi.routing import APIRoute
from pydantic import ValidationError

from moorage.api.magnum import clusters
from moorage.api.magnum.common import PageQuery, RequestContext

_ENDPOINTS = (clusters.list_clusters, clusters.list_clusters_whole, clusters.show_cluster)
_ROUTES = [route for route in clusters.router.routes if isinstance(route, APIRoute) and route.endpoint in _ENDPOINTS]


def answer(request: Request) -> Response | None:
    for route in _ROUTES if request.method == "GET" else ():
        if match := route.path_regex.match(request.scope["path"].removeprefix("/v1")):
            if (arguments := _arguments(request, match.groupdict())) is None:
                return None
            request.scope["route"] = route
            reply: Response = route.endpoint(RequestContext(request), **arguments)
            return reply
    return None


def _arguments(request: Request, from_path: dict[str, str]) -> dict[str, object] | None:
    if from_path:
        return None if request.scope["query_string"] else dict(from_path)
    try:
        return {"query": PageQuery.model_validate(dict(request.query_params))}
    except ValidationError:
        return None
