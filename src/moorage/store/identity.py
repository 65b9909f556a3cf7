import uuid
from datetime import UTC, datetime

import sqlalchemy as sa

from moorage.model.identity import Caller, Role
from moorage.store.tables import projects, tokens, users


class Identity:
    """Users, their projects, and the digests of their tokens."""

    def __init__(self, connection: sa.Connection) -> None:
        self._connection = connection

    def add_user(self, name: str, project_name: str, role: Role) -> Caller:
        project_id = self._connection.scalar(sa.select(projects.c.id).where(projects.c.name == project_name))
        if project_id is None:
            project_id = uuid.uuid4().hex
            self._connection.execute(projects.insert(), {"id": project_id, "name": project_name})
        user = Caller(uuid.uuid4().hex, project_id, role)
        self._connection.execute(
            users.insert(), {"id": user.user_id, "name": name, "project_id": project_id, "role": role}
        )
        return user

    def user_named(self, name: str) -> Caller | None:
        return self._caller(sa.select(users).where(users.c.name == name))

    def user_of_token(self, digest: str) -> Caller | None:
        return self._caller(sa.select(users).join(tokens).where(tokens.c.digest == digest))

    def add_token(self, user_id: str, digest: str) -> None:
        self._connection.execute(
            tokens.insert(), {"digest": digest, "user_id": user_id, "created_at": datetime.now(UTC)}
        )

    def revoke_tokens(self, user_id: str) -> None:
        self._connection.execute(tokens.delete().where(tokens.c.user_id == user_id))

    def _caller(self, query: sa.Executable) -> Caller | None:
        row = self._connection.execute(query).first()
        return Caller(row.id, row.project_id, Role(row.role)) if row else None
