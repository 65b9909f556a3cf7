"""Magnum's error bodies. Its CLI shows `title` alone, so `title` carries the whole message."""

from collections.abc import Mapping
from typing import Any

from fastapi import FastAPI, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from pydantic import BaseModel
from starlette.exceptions import HTTPException

from moorage.api.magnum import microversion
from moorage.model.errors import ConflictError, ForbiddenError, InvalidError, MoorageError, NotFoundError

_STATUSES = {InvalidError: 400, ForbiddenError: 403, NotFoundError: 404, ConflictError: 409}


class Error(BaseModel):
    request_id: str
    code: str
    status: int
    title: str
    detail: str
    links: list[dict[str, str]]


class Errors(BaseModel):
    errors: list[Error]


RESPONSES: dict[int | str, dict[str, Any]] = {
    401: {"description": "The token is missing or not valid. The body is Keystone's: an object under `error`."},
    406: {"description": "The microversion or the media type asked for cannot be served."},
    "4XX": {"model": Errors, "description": "The request was refused, and changed nothing."},
}


def error_reply(request: Request, status: int, message: str, headers: Mapping[str, str] | None = None) -> JSONResponse:
    message = message.encode(errors="replace").decode()  # It may quote input that is not valid text.
    error = Error(
        request_id=request.state.request_id,
        code="server" if status >= 500 else "client",
        status=status,
        title=message,
        detail=message,
        links=[],
    )
    return JSONResponse(Errors(errors=[error]).model_dump(), status, headers)


def unauthenticated_reply(request: Request, message: str) -> JSONResponse:
    challenge = {"WWW-Authenticate": f'Keystone uri="{request.base_url}identity/v3"'}
    return JSONResponse({"error": {"code": 401, "title": "Unauthorized", "message": message}}, 401, challenge)


def unsupported_version_reply(version: microversion.Version) -> JSONResponse:
    lowest, highest = str(microversion.MINIMUM), str(microversion.MAXIMUM)
    message = f"The microversion {version} is not served; ask for one from {lowest} to {highest}"
    error = {"code": "magnum.microversion-unsupported", "title": message, "description": message}
    return JSONResponse({"errors": [{**error, "min_version": lowest, "max_version": highest, "links": []}]}, 406)


def install_handlers(app: FastAPI) -> None:
    @app.exception_handler(MoorageError)
    async def refused(request: Request, error: MoorageError) -> JSONResponse:
        return error_reply(request, _STATUSES.get(type(error), 500), str(error))

    @app.exception_handler(RequestValidationError)
    async def malformed(request: Request, error: RequestValidationError) -> JSONResponse:
        return error_reply(request, 400, "; ".join(_explain(item) for item in error.errors()[:5]))

    @app.exception_handler(HTTPException)
    async def unrouted(request: Request, error: HTTPException) -> JSONResponse:
        path = request.scope["path"]
        message = {404: f"There is no route {path}", 405: f"{path} does not take {request.method}"}
        return error_reply(request, error.status_code, message.get(error.status_code, error.detail), error.headers)

    @app.exception_handler(Exception)
    async def fault(request: Request, error: Exception) -> JSONResponse:
        return error_reply(request, 500, f"The server met a fault ({type(error).__name__}); its log has the details")


def _explain(problem: Mapping[str, Any]) -> str:
    place, *path = problem["loc"]
    kind, name = "field" if place == "body" else "query parameter", ".".join(map(str, path))
    if problem["type"] == "json_invalid":
        return f"The body is not valid JSON: {problem['ctx']['error']} at character {name}"
    if not path:
        return "The body must be a JSON object"
    if problem["type"] == "extra_forbidden":
        return f"The {kind} {name!r} is unknown or read-only"
    if problem["type"] == "missing":
        return f"The {kind} {name} is required"
    complaint = problem["msg"].removeprefix("Value error, ")
    return f"The {kind} {name} is not valid: {complaint[0].lower()}{complaint[1:]}"
