"""Tokens are random, and only their digests are stored: a copy of the database lets nobody in."""

import hashlib
import secrets
from datetime import UTC, datetime, timedelta

from moorage.model.errors import UnauthenticatedError
from moorage.model.identity import Token, User
from moorage.store.database import Transaction

_NEXT_STEP = "`moorage env` prints one for the admin, and `moorage user login` for anyone else"


def issue(tx: Transaction, user: User, lifetime: timedelta) -> Token:
    now = datetime.now(UTC)
    token = Token(text=secrets.token_hex(32), user=user, issued_at=now, expires_at=now + lifetime)
    tx.identity.add_token(digest(token.text), token)
    return token


def check(tx: Transaction, text: str) -> Token:
    token = tx.identity.token(digest(text), text)
    if token is None:
        raise UnauthenticatedError(f"The token is not valid: it is unknown, expired or revoked; {_NEXT_STEP}")
    if token.expires_at <= datetime.now(UTC):
        raise UnauthenticatedError(f"The token expired at {token.expires_at:%Y-%m-%d %H:%M} UTC; {_NEXT_STEP}")
    return token


def digest(text: str) -> str:
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()
