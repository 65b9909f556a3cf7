"""Refuses a request that is too large or too deeply nested, and limits the rate of the dashboard's."""

import re

from fastapi import HTTPException, Request, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from moorage.api import errors
from moorage.model import limits
from moorage.model.errors import MoorageError

_TAKES_MANIFEST = re.compile(r"/(addons|manifest|actions/apply|actions/plan)/?$")
# An image is streamed to disk, and Armada's routes have a limit of their own.
_BOUNDED_ELSEWHERE = re.compile(r"/actions/load-image/?$|^/(armada|api)/")
_STRINGS = re.compile(rb'"[^"\\]*(?:\\.[^"\\]*)*"?', re.DOTALL)
_BRACKETS = re.compile(rb"[\[\]{}]")


class RequestLimits:
    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        request = Request(scope)
        app = _refusal(request) or self._app
        await app(scope, receive if request.method == "GET" else _bounded(request, receive), send)


def _refusal(request: Request) -> Response | None:
    path = request.scope["path"]
    if "\0" in path or b"%00" in request.scope["query_string"]:
        return errors.error_reply(request, 400, "No name holds the character NUL")
    if path.startswith("/ui") and request.client:
        try:
            request.state.context.throttle.admit(request.client.host)
        except MoorageError as error:
            return errors.from_exception(request, error)
    if (size := int(request.headers.get("Content-Length", 0))) and (most := _most_bytes(path)) and size > most:
        return errors.error_reply(request, 413, _too_large(most))
    return None


def _most_bytes(path: str) -> int | None:
    if _BOUNDED_ELSEWHERE.search(path):
        return None
    return limits.MANIFEST_BODY_BYTES if _TAKES_MANIFEST.search(path) else limits.BODY_BYTES


def _too_large(most: int) -> str:
    return f"The body is larger than the limit of {most >> 20} MiB"


def _bounded(request: Request, receive: Receive) -> Receive:
    """For a body that comes without a length, and for one that would exhaust the parser's stack."""
    most = _most_bytes(request.scope["path"])
    is_json = most == limits.BODY_BYTES and "json" in request.headers.get("Content-Type", "json")
    size, kept = 0, bytearray()

    async def receive_and_check() -> Message:
        nonlocal size
        message = await receive()
        size += len(body := message.get("body", b""))
        if most and size > most:
            raise HTTPException(413, _too_large(most))
        if is_json:
            kept.extend(body)
            if not message.get("more_body") and _is_too_deep(kept):
                raise HTTPException(400, f"The body is nested deeper than the limit of {limits.NESTING} levels")
        return message

    return receive_and_check if most else receive


def _is_too_deep(body: bytearray) -> bool:
    depth = 0
    if body.count(b"[") + body.count(b"{") > limits.NESTING:
        for bracket in _BRACKETS.finditer(_STRINGS.sub(b"", body)):
            depth += 1 if bracket[0] in b"[{" else -1
            if depth > limits.NESTING:
                return True
    return False
