"""The least role for each action, under Magnum's rule names where it has one."""

from moorage.model.errors import ForbiddenError
from moorage.model.identity import Caller, Role

RULES = {
    "clustertemplate:get": Role.READER,
    "clustertemplate:get_all": Role.READER,
    "clustertemplate:create": Role.MEMBER,
    "clustertemplate:delete": Role.MEMBER,
    "clustertemplate:publish": Role.ADMIN,
    "cluster:get": Role.READER,
    "cluster:get_all": Role.READER,
    "cluster:create": Role.MEMBER,
    "cluster:delete": Role.MEMBER,
    "cluster:load_image": Role.MEMBER,
    "nodegroup:get": Role.READER,
    "nodegroup:get_all": Role.READER,
    "certificate:get": Role.READER,
    "certificate:create": Role.MEMBER,
    "operation:get": Role.READER,
    "operation:get_all": Role.READER,
}


def require(caller: Caller, rule: str) -> None:
    if not caller.has_role(RULES[rule]):
        raise ForbiddenError(f"{rule} needs the role {RULES[rule]}, and you have the role {caller.role}")


def require_driver_access(caller: Caller, driver: str, *, admins_only: bool) -> None:
    if admins_only and not caller.is_admin:
        raise ForbiddenError(
            f"Only admins may use the {driver} driver, as its clusters are no boundary between tenants; "
            f"the operator can allow others with the setting {driver}_allow_non_admins"
        )


def reach(caller: Caller) -> str | None:
    """The project whose things the caller sees; None for all of them."""
    return None if caller.is_admin else caller.project_id
