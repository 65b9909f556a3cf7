"""Passwords are generated here, and stored as salted scrypt hashes."""

import hashlib
import hmac
import secrets

from moorage.util.blocking import forbid_on_event_loop

# A password holds 160 random bits, so a higher cost would slow only those who know it.
_COST = 14


def new(given: str | None = None) -> tuple[str, str]:
    """A password, and its hash. Only the operator gives one, for the first admin."""
    password, salt = given or secrets.token_hex(20), secrets.token_hex(16)
    return password, f"scrypt${_COST}${salt}${_derive(password, salt, _COST)}"


def matches(password: str, stored: str | None) -> bool:
    """With no hash it takes as long, so that the time does not tell which users exist."""
    _, cost, salt, expected = (stored or f"scrypt${_COST}$none$").split("$")
    return hmac.compare_digest(_derive(password, salt, int(cost)), expected)


def _derive(password: str, salt: str, cost: int) -> str:
    forbid_on_event_loop("Password hashing")
    return hashlib.scrypt(password.encode(errors="replace"), salt=salt.encode(), n=2**cost, r=8, p=1).hex()
