"""The caller of a request, and the users of the built-in identity service."""

from dataclasses import dataclass, field
from datetime import datetime
from enum import StrEnum

DEFAULT_DOMAIN = "default"


class Role(StrEnum):
    """In rising order: each role implies the ones before it."""

    READER = "reader"
    MEMBER = "member"
    ADMIN = "admin"


IMPLIED_ROLES = {role: frozenset(list(Role)[: index + 1]) for index, role in enumerate(Role)}


@dataclass(frozen=True, kw_only=True)
class Caller:
    user_id: str
    project_id: str
    roles: frozenset[str]
    """In lower case, the implied ones too."""
    user_name: str = ""
    project_name: str = ""
    user_domain_id: str = DEFAULT_DOMAIN
    project_domain_id: str = DEFAULT_DOMAIN
    token: str = field(default="", repr=False)
    """For asking Keystone on the caller's behalf."""


@dataclass(frozen=True, kw_only=True)
class User:
    id: str
    name: str
    project_id: str
    project_name: str
    role: Role

    def as_caller(self) -> Caller:
        return Caller(
            user_id=self.id,
            project_id=self.project_id,
            roles=IMPLIED_ROLES[self.role],
            user_name=self.name,
            project_name=self.project_name,
        )


@dataclass(frozen=True, kw_only=True)
class Token:
    text: str = field(repr=False)
    user: User
    issued_at: datetime
    expires_at: datetime
