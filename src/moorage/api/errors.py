"""Magnum's error bodies, and Keystone's. Magnum's CLI shows `title` alone, so `title` carries the whole message."""

from collections.abc import Callable, Mapping
from http import HTTPStatus
from typing import Any

from fastapi import Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from pydantic import BaseModel
from starlette.exceptions import HTTPException

from moorage.api.magnum import microversion
from moorage.api.validation import explain
from moorage.model.errors import MoorageError, ThrottledError, http_status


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
    if status == 401 or request.scope["path"].startswith("/identity"):
        return _keystone_reply(request, status, message, headers)
    code = "server" if status >= 500 else "client"
    error = Error(
        request_id=request.state.request_id, code=code, status=status, title=message, detail=message, links=[]
    )
    return JSONResponse(Errors(errors=[error]).model_dump(), status, headers)


def _keystone_reply(request: Request, status: int, message: str, headers: Mapping[str, str] | None) -> JSONResponse:
    if status == 401:
        keystone = request.state.context.keystone
        url = keystone.url if keystone else f"{request.base_url}identity/v3"
        headers = {"WWW-Authenticate": f'Keystone uri="{url}"'}
    error = {"code": status, "title": HTTPStatus(status).phrase, "message": message}
    return JSONResponse({"error": error}, status, headers)


def unsupported_version_reply(version: microversion.Version) -> JSONResponse:
    lowest, highest = str(microversion.MINIMUM), str(microversion.MAXIMUM)
    message = f"The microversion {version} is not served; ask for one from {lowest} to {highest}"
    error = {"code": "magnum.microversion-unsupported", "title": message, "description": message}
    return JSONResponse({"errors": [{**error, "min_version": lowest, "max_version": highest, "links": []}]}, 406)


def from_exception(request: Request, error: Exception) -> JSONResponse:
    path = request.scope["path"]
    match error:
        case MoorageError():
            headers = {"Retry-After": str(error.seconds)} if isinstance(error, ThrottledError) else None
            return error_reply(request, http_status(error), str(error), headers)
        case RequestValidationError():
            return error_reply(request, 400, explain(error.errors()))
        case HTTPException(status_code=status):
            messages = {404: f"There is no route {path}", 405: f"{path} does not take {request.method}"}
            return error_reply(request, status, messages.get(status, error.detail), error.headers)
    return error_reply(request, 500, f"The server met a fault ({type(error).__name__}); its log has the details")


def handlers(reply: Callable[[Request, Exception], JSONResponse]) -> dict[Any, Any]:
    """FastAPI's exception handlers. It answers an Exception, and then raises it again for the server to log."""
    return dict.fromkeys((MoorageError, RequestValidationError, HTTPException, Exception), reply)
