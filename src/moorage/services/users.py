"""The users of the built-in identity service. Each has one role in one project."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta

from moorage.auth import passwords, tokens
from moorage.model.errors import ConflictError, InvalidError, NotFoundError
from moorage.model.identity import Caller, Role, Token, User
from moorage.model.lookup import as_uuid
from moorage.services.context import Context
from moorage.services.identity import require_built_in
from moorage.store.database import Transaction

log = logging.getLogger(__name__)
ADMIN = "admin"


def ensure_admin(context: Context, known_password: str | None, given: str | None) -> tuple[User, str | None]:
    """The first admin and their password. If it is neither of these, a new one ends all their tokens.

    A replica whose home does not know the password of a shared database leaves it, and gets None.
    """
    with context.database.write() as tx:
        admin, password = tx.identity.user(ADMIN), given or known_password
        if admin and password and passwords.matches(password, tx.identity.password_hash(admin.id)):
            return admin, password
        if admin and context.database.is_shared and not given:
            return admin, None
        password, hashed = passwords.new(given)
        if admin is None:
            return tx.identity.add_user(ADMIN, tx.identity.ensure_project(ADMIN), Role.ADMIN, hashed), password
        return _update_and_revoke(tx, admin, password_hash=hashed), password


def add_user(context: Context, caller: Caller, name: str, project: str, role: Role) -> tuple[Token, str]:
    """The user's first token, and their password. A project that does not exist is made."""
    _require(context, caller, "user:create")
    password, hashed = passwords.new()
    with context.database.write() as tx:
        if tx.identity.user(name):
            raise ConflictError(f"There is already a user {name!r}")
        user = tx.identity.add_user(name, _project_id(tx, project), role, hashed)
        log.info("User %s added the user %s as %s of project %s", caller.user_id, user.id, role, user.project_id)
        return tokens.issue(tx, user, context.token_lifetime), password


def list_users(context: Context, caller: Caller) -> list[User]:
    _require(context, caller, "user:get_all")
    with context.database.read() as tx:
        return tx.identity.users()


def get_user(context: Context, caller: Caller, reference: str) -> User:
    _require(context, caller, "user:get")
    with context.database.read() as tx:
        return _find(tx, reference)


def update_user(context: Context, caller: Caller, reference: str, project: str | None, role: Role | None) -> User:
    with _changing(context, caller, "user:update", reference, "changed") as (tx, user):
        _check_not_first_admin(user)
        return _update_and_revoke(
            tx, user, project_id=_project_id(tx, project or user.project_id), role=role or user.role
        )


def delete_user(context: Context, caller: Caller, reference: str) -> None:
    """What they made stays with the project."""
    with _changing(context, caller, "user:delete", reference, "deleted") as (tx, user):
        _check_not_first_admin(user)
        tx.identity.delete_user(user.id)


def reset_password(context: Context, caller: Caller, reference: str) -> str:
    _require(context, caller, "user:update")
    password, hashed = passwords.new()  # Before the write, which other writers wait for.
    with _changing(context, caller, "user:update", reference, "reset the password of") as (tx, user):
        _check_not_first_admin(user)
        _update_and_revoke(tx, user, password_hash=hashed)
        return password


def issue_token(context: Context, caller: Caller, reference: str, lifetime: timedelta | None) -> Token:
    with _changing(context, caller, "user:update", reference, "issued a token for") as (tx, user):
        return tokens.issue(tx, user, lifetime or context.token_lifetime)


def revoke_tokens(context: Context, caller: Caller, reference: str) -> None:
    with _changing(context, caller, "user:update", reference, "revoked the tokens of") as (tx, user):
        tx.identity.revoke_tokens(user.id)


@contextmanager
def _changing(
    context: Context, caller: Caller, rule: str, reference: str, verb: str
) -> Iterator[tuple[Transaction, User]]:
    _require(context, caller, rule)
    with context.database.write() as tx:
        user = _find(tx, reference)
        yield tx, user
    log.info("User %s %s the user %s", caller.user_id, verb, user.id)


def _update_and_revoke(tx: Transaction, user: User, **changes: str) -> User:
    """No token outlives the terms that it was given on."""
    tx.identity.revoke_tokens(user.id)
    tx.identity.forget_failed_logins(user.id)
    return tx.identity.update_user(user.id, **changes)


def _require(context: Context, caller: Caller, rule: str) -> None:
    require_built_in(context)
    context.policy.require(caller, rule)


def _find(tx: Transaction, reference: str) -> User:
    if user := tx.identity.user(reference):
        return user
    raise NotFoundError(f"There is no user {reference!r}")


def _project_id(tx: Transaction, reference: str) -> str:
    if as_uuid(reference) and not tx.identity.project_id(reference):
        raise InvalidError(f"There is no project with the id {reference}; to make one, give a name")
    return tx.identity.ensure_project(reference)


def _check_not_first_admin(user: User) -> None:
    if user.name == ADMIN:
        raise InvalidError(
            "The user admin belongs to the server's clouds.yaml, and stays as it is; "
            "for a new password, delete that file and restart the server"
        )
