"""Asks a real Keystone whose a token is. Keystone lets a token validate itself, so we need no account there."""

import ssl
import threading
import time
from datetime import datetime
from pathlib import Path
from typing import Any
from urllib.parse import quote

import httpx2

from moorage.auth.tokens import digest
from moorage.model.errors import ForbiddenError, MoorageError, UnauthenticatedError, UnavailableError
from moorage.model.identity import Caller
from moorage.util.blocking import forbid_on_event_loop

_MOST_CACHED = 10_000


class Keystone:
    def __init__(self, url: str, ca_file: Path | None, cache_seconds: int) -> None:
        self.url = url.rstrip("/").removesuffix("/v3") + "/v3"
        try:
            trust = ssl.create_default_context(cafile=ca_file)
        except OSError as error:
            raise MoorageError(f"Cannot use the keystone_ca_file {ca_file}: {error}") from None
        self._http = httpx2.Client(base_url=self.url, verify=trust, timeout=30, trust_env=False)
        self._cache_seconds = cache_seconds
        self._cache: dict[str, tuple[float, Caller]] = {}
        self._lock = threading.Lock()

    def validate(self, token: str) -> Caller:
        until, cached = self._cache.get(digest(token), (0.0, None))
        if cached and time.time() < until:
            return cached
        if not (token.isascii() and token.isprintable()):
            raise UnauthenticatedError("The token holds characters that no token has")
        reply = self._send("GET", "auth/tokens?nocatalog", {"X-Auth-Token": token, "X-Subject-Token": token})
        if reply.status_code == 401 or (reply.status_code == 404 and "token" in reply.text.lower()):
            raise UnauthenticatedError(f"Keystone does not accept the token; get a new one from {self.url}")
        try:
            body = reply.raise_for_status().json()["token"]
            caller, expires_at = _caller(body, token), datetime.fromisoformat(body["expires_at"])
        except (httpx2.HTTPStatusError, ValueError, LookupError, TypeError):
            raise self._unexpected(reply) from None
        with self._lock:
            if len(self._cache) >= _MOST_CACHED:
                del self._cache[next(iter(self._cache))]
            self._cache[digest(token)] = (min(expires_at.timestamp(), time.time() + self._cache_seconds), caller)
        return caller

    def log_in(self, user: str, password: str, domain: str, project: str | None, project_domain: str) -> str:
        """A token. Without a project, Keystone takes the user's default one."""
        credentials = {"user": {"name": user, "domain": {"name": domain}, "password": password}}
        scope = {"scope": {"project": {"name": project, "domain": {"name": project_domain}}}} if project else {}
        body = {"auth": {"identity": {"methods": ["password"], "password": credentials}, **scope}}
        reply = self._send("POST", "auth/tokens?nocatalog", {}, body)
        if reply.status_code in (400, 401, 403, 404):
            raise UnauthenticatedError(
                "Keystone refuses this: the user name, domain or password is wrong, or you have no role in that project"
            )
        if reply.status_code != 201 or "X-Subject-Token" not in reply.headers:
            raise self._unexpected(reply)
        return reply.headers["X-Subject-Token"]

    def revoke(self, token: str) -> None:
        with self._lock:
            self._cache.pop(digest(token), None)
        self._send("DELETE", "auth/tokens", {"X-Auth-Token": token, "X-Subject-Token": token})

    def has_project(self, caller: Caller, project_id: str) -> bool:
        reply = self._send(
            "GET", f"projects/{quote(project_id, safe='').replace('.', '%2E')}", {"X-Auth-Token": caller.token}
        )
        if reply.status_code in (401, 403):
            raise ForbiddenError(f"Keystone does not let you look up the project {project_id}")
        if reply.status_code not in (200, 404):
            raise self._unexpected(reply)
        return reply.status_code == 200

    def _send(self, method: str, path: str, headers: dict[str, str], body: object = None) -> httpx2.Response:
        forbid_on_event_loop("Keystone")
        try:
            return self._http.request(method, path, headers=headers, json=body)
        except httpx2.TransportError as error:
            raise UnavailableError(f"Keystone at {self.url} does not answer ({error}); try again later") from None

    def _unexpected(self, reply: httpx2.Response) -> UnavailableError:
        return UnavailableError(f"{self.url} answered {reply.status_code}, not as Keystone does; see keystone_url")


def _caller(body: Any, token: str) -> Caller:
    if "project" not in body:
        raise UnauthenticatedError("The token is not scoped to a project; ask Keystone for one that is")
    user, project = body["user"], body["project"]
    return Caller(
        user_id=user["id"],
        project_id=project["id"],
        roles=frozenset(role["name"].lower() for role in body["roles"]),
        user_name=user["name"],
        project_name=project["name"],
        user_domain_id=user["domain"]["id"],
        project_domain_id=project["domain"]["id"],
        token=token,
    )
