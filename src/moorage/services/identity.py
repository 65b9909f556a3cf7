"""Who is calling: tokens, logging in, and the tickets that let a browser in."""

import math
import threading
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta

from moorage.auth import passwords, tokens
from moorage.model.errors import ForbiddenError, NotFoundError, ThrottledError, UnauthenticatedError
from moorage.model.identity import Caller, Token
from moorage.services.context import Context
from moorage.util import origin

MOST_FAILED_LOGINS = 5
LOCKOUT = timedelta(minutes=5)
TICKET_LIFETIME = timedelta(minutes=2)
# Logins take turns, or guesses sent at once would all pass the limit.
_LOGIN_LOCK = threading.Lock()


@dataclass(frozen=True, kw_only=True)
class Login:
    """The user and the project are each a name or an id."""

    user: str
    password: str = field(repr=False)
    project: str | None


def authenticate(
    context: Context, token: str | None, *, call: tuple[str, str] | None = None, service_token: str | None = None
) -> Caller:
    """`call` and `service_token` mean something only under Keystone."""
    if not token:
        raise UnauthenticatedError("This call needs a token in the header X-Auth-Token")
    if context.keystone:
        return context.keystone.validate(token, call=call, service_token=service_token)
    with context.database.read_singly() as tx:
        return tokens.check(tx, token).user.as_caller()


def require_built_in(context: Context) -> None:
    if context.keystone:
        raise NotFoundError(f"This server keeps no users or tokens; they are in Keystone, at {context.keystone.url}")


def log_in(context: Context, login: Login) -> Token:
    require_built_in(context)
    with _LOGIN_LOCK:
        now = datetime.now(UTC)
        with context.database.read() as tx:
            user = tx.identity.user(login.user)
            stored = tx.identity.password_hash(user.id) if user else None
            # Unknown names are counted too, or the limit would tell which exist. One could be a stray password.
            subject = user.id if user else tokens.digest(login.user)
            failures = tx.identity.failed_logins(subject, now - LOCKOUT)
        if len(failures) >= MOST_FAILED_LOGINS:
            seconds = math.ceil((failures[0] + LOCKOUT - now).total_seconds())
            raise ThrottledError(f"Too many failed logins for this user; try again in {seconds} s", seconds)
        is_right = passwords.matches(login.password, stored)
        request = origin.current.get() if user else None
        if user and request:
            request.note_question(user.as_caller(), "identity:log_in", None)
        with context.database.write() as tx:
            if user and is_right and tx.identity.password_hash(user.id) == stored:
                tx.identity.forget_failed_logins(subject)
                return _scoped(tokens.issue(tx, user, context.token_lifetime), login.project)
            tx.identity.add_failed_login(subject, now, now - LOCKOUT)
            if request:
                tx.audit.add(request, "refused")
                request.is_audited = True
    raise UnauthenticatedError("The user name or the password is wrong")


def sign_in(context: Context, login: Login, domain: str, project_domain: str) -> str:
    """A token from whichever service keeps the users. Only Keystone has domains."""
    if context.keystone is None:
        return log_in(context, login).text
    token = context.keystone.log_in(login.user, login.password, domain, login.project, project_domain)
    return context.keystone.validate(token).token


def sign_out(context: Context, token: str) -> None:
    if context.keystone:
        context.keystone.revoke(token)
        return
    with context.database.write() as tx:
        tx.identity.revoke_token(tokens.digest(token))


def issue_ticket(context: Context, token: str) -> str:
    """It stands for the token, once and briefly, so that it may travel in an address."""
    authenticate(context, token)
    ticket, now = context.sealer.seal(token), datetime.now(UTC)
    with context.database.write() as tx:
        tx.identity.add_ticket(tokens.digest(ticket), now, now + TICKET_LIFETIME)
    return ticket


def redeem_ticket(context: Context, ticket: str) -> str:
    with context.database.write() as tx:
        if not tx.identity.take_ticket(tokens.digest(ticket), datetime.now(UTC)):
            raise UnauthenticatedError("That address has been used, or has expired; run `moorage ui` again")
    return context.sealer.unseal(ticket)


def log_in_again(context: Context, token: str, project: str | None) -> Token:
    """The same token comes back, so that none can outlive its own expiry or revocation."""
    require_built_in(context)
    with context.database.read() as tx:
        return _scoped(tokens.check(tx, token), project)


def inspect_token(context: Context, caller: Caller, text: str) -> Token:
    require_built_in(context)
    with context.database.read() as tx:
        try:
            token = tokens.check(tx, text)
        except UnauthenticatedError:
            raise NotFoundError("The token in X-Subject-Token is not valid") from None
    if token.user.id != caller.user_id and not context.policy.is_admin(caller):
        raise ForbiddenError("The token in X-Subject-Token is another user's")
    return token


def revoke_token(context: Context, caller: Caller, text: str) -> None:
    inspect_token(context, caller, text)
    with context.database.write() as tx:
        tx.identity.revoke_token(tokens.digest(text))


def _scoped(token: Token, project: str | None) -> Token:
    if project not in (None, token.user.project_id, token.user.project_name):
        raise UnauthenticatedError(f"The user {token.user.name} has no role in the project {project!r}")
    return token
