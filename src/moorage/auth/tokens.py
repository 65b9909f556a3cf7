"""Tokens are random, and only their digests are stored: a copy of the database lets nobody in."""

import hashlib
import secrets

from moorage.model.errors import UnauthenticatedError
from moorage.model.identity import Caller
from moorage.store.database import Transaction


def issue(tx: Transaction, user: Caller) -> str:
    token = secrets.token_hex(32)
    tx.identity.add_token(user.user_id, _digest(token))
    return token


def owner(tx: Transaction, token: str) -> Caller | None:
    return tx.identity.user_of_token(_digest(token))


def authenticate(tx: Transaction, token: str | None) -> Caller:
    if not token:
        raise UnauthenticatedError("This call needs a token in the header X-Auth-Token; `moorage env` prints one")
    caller = owner(tx, token)
    if caller is None:
        raise UnauthenticatedError("The token is not valid; `moorage env` prints the current one")
    return caller


def _digest(token: str) -> str:
    return hashlib.sha256(token.encode(errors="replace")).hexdigest()
