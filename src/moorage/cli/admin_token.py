"""The token with which commands act as this home's admin. It is got by logging in, and renewed as needed."""

import json
from contextlib import closing
from datetime import UTC, datetime, timedelta

from moorage.client import ApiError, log_in
from moorage.client.connection import Connection
from moorage.model.errors import MoorageError
from moorage.server.home import Home
from moorage.util.files import write_private

_RENEW_WITHIN = timedelta(hours=2)
_MOST_KEPT = 100


def earlier(home: Home) -> list[str]:
    """The tokens got so far, newest first. A shell may still hold any of them, from `moorage env`."""
    try:
        return [str(token) for token in json.loads(home.admin_tokens.read_text())]
    except (OSError, ValueError, TypeError):
        return []


def current(home: Home, url: str) -> str:
    known = earlier(home)
    if known and _will_last(url, known[0]):
        return known[0]
    password = home.admin_password()
    if password is None:
        raise MoorageError(
            f"{home.clouds} holds no password; restart the server to get one or, under Keystone, set MOORAGE_TOKEN"
        )
    token = log_in(url, "admin", password).token
    write_private(home.admin_tokens, json.dumps([token, *earlier(home)][:_MOST_KEPT]))
    return token


def _will_last(url: str, token: str) -> bool:
    with closing(Connection(url, token, timeout=60)) as connection:
        try:
            reply = connection.send("GET", "auth", "tokens", root="identity/v3", headers={"X-Subject-Token": token})
        except ApiError:
            return False
    return datetime.fromisoformat(reply.json()["token"]["expires_at"]) - datetime.now(UTC) > _RENEW_WITHIN
