from moorage.auth import tokens
from moorage.model.identity import Caller, Role
from moorage.services.context import Context

ADMIN = "admin"


def authenticate(context: Context, token: str | None) -> Caller:
    with context.database.read() as tx:
        return tokens.authenticate(tx, token)


def ensure_admin(context: Context, known_token: str | None) -> tuple[Caller, str]:
    """The first admin and a token of theirs. If `known_token` is not one, a new token replaces all others."""
    with context.database.write() as tx:
        admin = tx.identity.user_named(ADMIN) or tx.identity.add_user(ADMIN, ADMIN, Role.ADMIN)
        if known_token and tokens.owner(tx, known_token) == admin:
            return admin, known_token
        tx.identity.revoke_tokens(admin.user_id)
        return admin, tokens.issue(tx, admin)
