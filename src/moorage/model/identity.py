"""The caller of a request."""

from dataclasses import dataclass
from enum import StrEnum


class Role(StrEnum):
    """In rising order: each role may do all that the ones before it may."""

    READER = "reader"
    MEMBER = "member"
    ADMIN = "admin"


@dataclass(frozen=True)
class Caller:
    user_id: str
    project_id: str
    role: Role

    @property
    def is_admin(self) -> bool:
        return self.role is Role.ADMIN

    def has_role(self, role: Role) -> bool:
        order = list(Role)
        return order.index(self.role) >= order.index(role)
