"""Agrees on the microversion and the media type of a call under /v1."""

import re

from fastapi import Request, Response

from moorage.api import errors
from moorage.api.magnum import microversion

_JSON_RANGES = ("application/json", "application/*", "*/*")
_SNAPSHOT_FILE = re.compile(r"/v1/clusters/[^/]+/snapshots/[^/]+/file")


def negotiate(request: Request) -> Response | None:
    """The refusal, if there is one."""
    if not request.scope["path"].startswith("/v1"):
        return None
    return _negotiate_version(request) or _negotiate_media(request)


def _negotiate_version(request: Request) -> Response | None:
    try:
        version = microversion.parse(",".join(request.headers.getlist(microversion.HEADER)))
    except ValueError as error:
        return errors.error_reply(request, 406, str(error))
    request.state.version = version
    request.state.names_version = microversion.HEADER in request.headers
    request.state.reply_headers |= {
        microversion.HEADER: f"{microversion.REPLY_SERVICE} {version}",
        "OpenStack-API-Minimum-Version": f"{microversion.REPLY_SERVICE} {microversion.MINIMUM}",
        "OpenStack-API-Maximum-Version": f"{microversion.REPLY_SERVICE} {microversion.MAXIMUM}",
        "Vary": microversion.HEADER,
    }
    in_range = microversion.MINIMUM <= version <= microversion.MAXIMUM
    return None if in_range else errors.unsupported_version_reply(version)


def _negotiate_media(request: Request) -> Response | None:
    accepted = request.headers.get("Accept", "").lower()
    takes_file = "application/octet-stream" in accepted and _SNAPSHOT_FILE.fullmatch(request.scope["path"])
    if accepted and not (takes_file or any(media in accepted for media in _JSON_RANGES)):
        return errors.error_reply(request, 406, "Replies are application/json, which the header Accept rules out")
    sent = request.headers.get("Content-Type", "").partition(";")[0].strip().lower()
    takes_json = request.method in ("POST", "PATCH") and not request.scope["path"].endswith("/actions/load-image")
    # For a CA rotation, Magnum's client sends no body, with the type application/octet-stream.
    has_body = request.headers.get("Content-Length", "0") != "0" or "Transfer-Encoding" in request.headers
    if takes_json and has_body and sent not in ("", "application/json"):
        return errors.error_reply(request, 415, f"The body must be application/json, not {sent}")
    return None
