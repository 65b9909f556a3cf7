"""Nova's server groups, which keep a node group's servers apart or together."""

from moorage.drivers.openstack.connections import Connection
from moorage.model.errors import InvalidError
from moorage.model.labels import Labels

_POLICIES = ("soft-anti-affinity", "anti-affinity", "soft-affinity", "affinity", "none")


def policy(labels: Labels, *, is_master: bool) -> str | None:
    """Workers have none by default: Nova's default quota allows a server group only ten members."""
    chosen = labels.get("server_group_policies", "").strip() or (_POLICIES[0] if is_master else "none")
    if chosen not in _POLICIES:
        raise InvalidError(f"The label server_group_policies must be one of {', '.join(_POLICIES)}, not {chosen!r}")
    return None if chosen == "none" else chosen


def ensure(connection: Connection, name: str, policy: str) -> str:
    """Its ID."""
    found = next((group for group in connection.compute.server_groups() if group.name == name), None)
    return str((found or connection.compute.create_server_group(name=name, policy=policy)).id)


def remove(connection: Connection, prefix: str, *, exactly: bool = False) -> None:
    """Servers that are still in one are not harmed."""
    for group in list(connection.compute.server_groups()):
        if group.name == prefix if exactly else group.name.startswith(prefix):
            connection.compute.delete_server_group(group)
