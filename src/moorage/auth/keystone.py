"""Asks a real Keystone whose a token is. Keystone lets a token validate itself, so we need no account there."""

import ssl
import threading
import time
from datetime import datetime
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import quote

import httpx2

from moorage.auth import access_rules
from moorage.auth.tokens import digest
from moorage.model.errors import ForbiddenError, MoorageError, UnauthenticatedError, UnavailableError
from moorage.model.identity import Caller
from moorage.util.blocking import forbid_on_event_loop
from moorage.util.retry import Backoff

_MOST_CACHED = 10_000
_RETRY = Backoff(first=0.2, longest=1, tries=3)
# Without this, Keystone calls the token of an application credential with access rules invalid.
_ENFORCES_RULES = {"OpenStack-Identity-Access-Rules": "1.0"}


class _Validated(NamedTuple):
    caller: Caller
    rules: access_rules.Rules | None
    until: float


class _BusyError(UnavailableError):
    pass


class Keystone:
    def __init__(self, url: str, ca_file: Path | None, cache_seconds: int) -> None:
        self.url = url.rstrip("/").removesuffix("/v3") + "/v3"
        try:
            trust = ssl.create_default_context(cafile=ca_file)
        except OSError as error:
            raise MoorageError(f"Cannot use the keystone_ca_file {ca_file}: {error}") from None
        self._http = httpx2.Client(base_url=self.url, verify=trust, timeout=30, trust_env=False)
        self._cache_seconds = cache_seconds
        self._cache: dict[str, _Validated] = {}
        self._lock = threading.Lock()

    def validate(self, token: str, *, call: tuple[str, str] | None = None, service_token: str | None = None) -> Caller:
        """`call` is the method and the path, which a token with access rules needs.

        A service that acts for a user adds a token of its own. The user's may then have expired.
        """
        if service_token and "service" in self._validated(service_token, "service token").caller.roles:
            return self._validated(token, "token", vouched_by=service_token).caller
        caller, rules, _ = self._validated(token, "token")
        if rules is not None and not (call and access_rules.allow(rules, *call)):
            what = " ".join(call) if call else "the dashboard"
            raise ForbiddenError(f"The access rules of your application credential do not allow {what}")
        return caller

    def _validated(self, token: str, what: str, vouched_by: str | None = None) -> _Validated:
        key = digest(f"{token} {vouched_by}" if vouched_by else token)
        if not (token.isascii() and token.isprintable() and " " not in token):
            raise UnauthenticatedError(f"The {what} holds characters that no token has")
        if (cached := self._cache.get(key)) and time.time() < cached.until:
            return cached
        headers = {"X-Auth-Token": vouched_by or token, "X-Subject-Token": token, **_ENFORCES_RULES}
        reply = self._send("GET", "auth/tokens?nocatalog" + "&allow_expired=1" * bool(vouched_by), headers)
        if reply.status_code == 401 or (reply.status_code == 404 and "token" in reply.text.lower()):
            raise UnauthenticatedError(f"Keystone does not accept the {what}; get a new one from {self.url}")
        if reply.status_code == 403:
            raise ForbiddenError(
                f"Keystone's policy does not let the {what} be validated; see its rule identity:validate_token"
            )
        try:
            body, until = reply.raise_for_status().json()["token"], time.time() + self._cache_seconds
            rules = body.get("application_credential", {}).get("access_rules")
            found = _Validated(
                _caller(body, token),
                None if rules is None else access_rules.for_moorage(rules),
                until if vouched_by else min(until, datetime.fromisoformat(body["expires_at"]).timestamp()),
            )
        except (httpx2.HTTPStatusError, ValueError, LookupError, TypeError, AttributeError):
            raise self._unexpected(reply) from None
        with self._lock:
            if len(self._cache) >= _MOST_CACHED:
                del self._cache[next(iter(self._cache))]
            self._cache[key] = found
        return found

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
        def attempt() -> httpx2.Response:
            try:
                reply = self._http.request(method, path, headers=headers, json=body)
            except httpx2.TransportError as error:
                # Another try would double the time that a request hangs.
                kind = UnavailableError if isinstance(error, httpx2.TimeoutException) else _BusyError
                raise kind(f"Keystone at {self.url} does not answer ({error}); try again later") from None
            if reply.status_code == 429 or reply.is_server_error:
                state = "is overloaded" if reply.status_code == 429 else "has a fault"
                raise _BusyError(f"Keystone at {self.url} {state} (status {reply.status_code}); try again later")
            return reply

        forbid_on_event_loop("Keystone")
        return _RETRY.call(attempt, on=_BusyError)

    def _unexpected(self, reply: httpx2.Response) -> UnavailableError:
        return UnavailableError(f"{self.url} answered {reply.status_code}, not as Keystone does; see keystone_url")


def _caller(body: Any, token: str) -> Caller:
    if "project" not in body:
        # Not 401, on which clients log in again, and get the same kind of token.
        raise ForbiddenError("The token is not scoped to a project; ask Keystone for one that is")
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
