"""Armada's three forms of error body."""

from collections.abc import Sequence
from http import HTTPStatus

from fastapi import Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from starlette.exceptions import HTTPException

from moorage.api.validation import explain
from moorage.charts.apply import ApplyError
from moorage.charts.documents.problems import Problem
from moorage.model.errors import MoorageError, http_status

_MESSAGE_NAMES = {"reference": "ARM001"}


def _short(status: int, message: str) -> JSONResponse:
    return JSONResponse({"type": "error", "message": _printable(message), "retry": False}, status)


def _long(status: int, message: str, kind: str) -> JSONResponse:
    message, phrase = _printable(message), HTTPStatus(status).phrase
    body = {
        "kind": "status",
        "apiVersion": "v1.0",
        "metadata": {},
        "status": "Failure",
        "message": message,
        "reason": phrase,
        "details": {"errorType": kind, "errorCount": 1, "messageList": [{"message": message, "error": True}]},
        "code": f"{status} {phrase}",
        "retry": status >= 500,
    }
    return JSONResponse(body, status)


def validation(problems: Sequence[Problem]) -> JSONResponse:
    messages = [
        {
            "kind": "ValidationMessage",
            "name": _MESSAGE_NAMES.get(problem.kind, "ARM100"),
            "message": _printable(str(problem)),
            "error": problem.kind != "warning",
            "level": "Warning" if problem.kind == "warning" else "Error",
            "documents": [{"schema": problem.document[0], "name": problem.document[1]}] if problem.document else [],
            "diagnostic": f"{problem.place} {problem.path}".strip(),
        }
        for problem in problems
    ]
    errors = sum(problem.kind != "warning" for problem in problems)
    body = {
        "kind": "Status",
        "apiVersion": "v1.0",
        "metadata": {},
        "status": "Failure" if errors else "Success",
        "reason": "Validation",
        "message": f"The documents are {'not ' * bool(errors)}valid",
        "code": 400 if errors else 200,
        "details": {"errorCount": errors, "messageList": messages},
    }
    return JSONResponse(body, 400 if errors else 200)


def from_exception(_: Request, error: Exception) -> JSONResponse:
    match error:
        case ApplyError(is_invalid=True):  # From a dry run; a real apply raises InvalidError.
            return _short(400, str(error))
        case MoorageError():
            status = http_status(error)
            return _long(403, str(error), "Forbidden") if status in (401, 403) else _short(status, str(error))
        case RequestValidationError():
            return _short(400, explain(error.errors()))
        case HTTPException():
            return _short(error.status_code, error.detail)
    return _long(500, "The server met a fault; its log has the details", type(error).__name__)


def _printable(message: str) -> str:
    return message.encode(errors="replace").decode()
