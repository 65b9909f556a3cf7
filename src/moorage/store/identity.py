import uuid
from datetime import datetime

import sqlalchemy as sa

from moorage.model.identity import Role, Token, User
from moorage.store import queries
from moorage.store.tables import failed_logins, projects, tickets, tokens, users

_USERS = sa.select(users.c.id, users.c.name, users.c.project_id, projects.c.name, users.c.role).join(projects)
_TOKEN = (
    _USERS.join(tokens, tokens.c.user_id == users.c.id)
    .add_columns(tokens.c.issued_at, tokens.c.expires_at)
    .where(tokens.c.digest == sa.bindparam("digest"))
)


class Identity(queries.Repository):
    """Users, their projects, the digests of their tokens, and failed logins."""

    def project_id(self, reference: str) -> str | None:
        """An id comes before a name."""
        query = sa.select(projects.c.id).where((projects.c.id == reference) | (projects.c.name == reference))
        found = list(self._connection.scalars(query))
        return reference if reference in found else next(iter(found), None)

    def ensure_project(self, reference: str) -> str:
        if project_id := self.project_id(reference):
            return project_id
        project_id = uuid.uuid4().hex
        self._execute(projects.insert(), {"id": project_id, "name": reference})
        return project_id

    def add_user(self, name: str, project_id: str, role: Role, password_hash: str) -> User:
        row = {"id": uuid.uuid4().hex, "name": name, "project_id": project_id, "role": role}
        self._execute(users.insert(), {**row, "password_hash": password_hash})
        return self._users(users.c.name == name)[0]

    def update_user(self, user_id: str, **values: str) -> User:
        self._execute(users.update().where(users.c.id == user_id), values)
        return self._users(users.c.id == user_id)[0]

    def delete_user(self, user_id: str) -> None:
        self._execute(users.delete().where(users.c.id == user_id))

    def users(self) -> list[User]:
        return self._users(sa.true())

    def user(self, reference: str) -> User | None:
        """By name or by id. No name is shaped like an id."""
        return next(iter(self._users((users.c.name == reference) | (users.c.id == reference))), None)

    def password_hash(self, user_id: str) -> str | None:
        found: str | None = self._connection.scalar(sa.select(users.c.password_hash).where(users.c.id == user_id))
        return found

    def token(self, digest: str, text: str) -> Token | None:
        row = self._execute(_TOKEN, {"digest": digest}).first()
        return Token(text=text, user=_user(*row[:5]), issued_at=row[5], expires_at=row[6]) if row else None

    def add_token(self, digest: str, token: Token) -> None:
        self._execute(tokens.delete().where(tokens.c.expires_at < token.issued_at))
        times = {"issued_at": token.issued_at, "expires_at": token.expires_at}
        self._execute(tokens.insert(), {"digest": digest, "user_id": token.user.id, **times})

    def revoke_token(self, digest: str) -> None:
        self._execute(tokens.delete().where(tokens.c.digest == digest))

    def revoke_tokens(self, user_id: str) -> None:
        self._execute(tokens.delete().where(tokens.c.user_id == user_id))

    def add_ticket(self, digest: str, now: datetime, expires_at: datetime) -> None:
        self._execute(tickets.delete().where(tickets.c.expires_at < now))
        self._execute(tickets.insert(), {"digest": digest, "expires_at": expires_at})

    def take_ticket(self, digest: str, now: datetime) -> bool:
        is_good = (tickets.c.digest == digest) & (tickets.c.expires_at > now)
        return self._execute(tickets.delete().where(is_good)).rowcount == 1

    def failed_logins(self, subject: str, since: datetime) -> list[datetime]:
        where = (failed_logins.c.subject == subject) & (failed_logins.c.time > since)
        return sorted(self._connection.scalars(sa.select(failed_logins.c.time).where(where)))

    def add_failed_login(self, subject: str, now: datetime, forget_before: datetime) -> None:
        self._execute(failed_logins.delete().where(failed_logins.c.time < forget_before))
        self._execute(failed_logins.insert(), {"subject": subject, "time": now})

    def forget_failed_logins(self, subject: str) -> None:
        self._execute(failed_logins.delete().where(failed_logins.c.subject == subject))

    def _users(self, where: sa.ColumnElement[bool]) -> list[User]:
        return [_user(*row) for row in self._execute(_USERS.where(where).order_by(users.c.name))]


def _user(user_id: str, name: str, project_id: str, project_name: str, role: str) -> User:
    return User(id=user_id, name=name, project_id=project_id, project_name=project_name, role=Role(role))
