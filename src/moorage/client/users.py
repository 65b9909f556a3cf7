from datetime import timedelta

from moorage.client.connection import Resource
from moorage.client.records import AddedUser, Token, User, parse


class Users(Resource):
    """The server's built-in users. Each has one role (admin, member or reader) in one project."""

    def add(self, name: str, *, project: str, role: str = "member") -> AddedUser:
        """A new name for `project` makes it. The password cannot be read again later."""
        body = {"name": name, "project": project, "role": role}
        return parse(AddedUser, self._call("POST", "users", json=body))

    def get(self, user: str) -> User:
        return parse(User, self._connection.get("users", user))

    def update(self, user: str, *, project: str | None = None, role: str | None = None) -> User:
        """It also revokes the user's tokens."""
        return parse(User, self._call("PATCH", "users", user, json={"project": project, "role": role}))

    def delete(self, user: str) -> None:
        self._connection.send("DELETE", "users", user)

    def reset_password(self, user: str) -> str:
        """The new password. It also revokes the user's tokens, and ends a lockout."""
        return str(self._call("POST", "users", user, "password")["password"])

    def issue_token(self, user: str, *, lifetime: timedelta | None = None) -> Token:
        body = {"expires_in": None if lifetime is None else int(lifetime.total_seconds())}
        return parse(Token, self._call("POST", "users", user, "tokens", json=body))

    def revoke_tokens(self, user: str) -> None:
        self._connection.send("DELETE", "users", user, "tokens")

    def list(self) -> list[User]:
        return [parse(User, item) for item in self._connection.get("users")["users"]]
