"""Users' own servers, and their pools."""

from contextlib import suppress
from typing import NamedTuple

from moorage.drivers.hosts.driver import HostsDriver
from moorage.drivers.hosts.records import Host
from moorage.drivers.hosts.registration import Registration
from moorage.drivers.hosts.ssh import Login
from moorage.model.errors import NotFoundError
from moorage.model.identity import Caller
from moorage.services import audit, quotas, templates
from moorage.services.context import Context

NAME_PATTERN = r"^[a-z0-9]([a-z0-9-]*[a-z0-9])?$"
ADDRESS_PATTERN = r"^[A-Za-z0-9][A-Za-z0-9.-]*$"
USER_PATTERN = r"^[A-Za-z0-9_][A-Za-z0-9_.@-]*$"


class Pool(NamedTuple):
    name: str
    hosts: int
    free: int
    projects: list[str]


def add_host(
    context: Context,
    caller: Caller,
    login: Login,
    *,
    name: str | None,
    pool: str,
    sudo: bool | None,
    node_address: str | None,
) -> Host:
    host = _hosts(context, caller, "host:create").add(login, name=name, pool=pool, sudo=sudo, node_address=node_address)
    audit.record(context, detail=f"The host {host.name}, with the key {host.login.fingerprint}")
    templates.ensure_builtin_templates(context, caller)
    return host


def state_of(host: Host) -> str:
    idle = "to be cleaned" if host.leftovers else "unusable" if host.problem else "free"
    return "in use" if host.cluster else idle


def scan_host(context: Context, caller: Caller, login: Login) -> Login:
    return _hosts(context, caller, "host:create").scan(login)


def list_hosts(context: Context, caller: Caller) -> list[Host]:
    return list(_hosts(context, caller, "host:get_all").all().hosts.values())


def get_host(context: Context, caller: Caller, name: str) -> Host:
    return _hosts(context, caller, "host:get").get(name)


def check_host(context: Context, caller: Caller, name: str) -> Host:
    host = _hosts(context, caller, "host:check").check(name)
    audit.record(context)
    return host


def remove_host(context: Context, caller: Caller, name: str, *, force: bool) -> None:
    _hosts(context, caller, "host:delete").remove(name, force=force)
    audit.record(context)


def list_pools(context: Context, caller: Caller) -> list[Pool]:
    """Whoever is no admin sees those that are lent to their project, and nothing of other projects."""
    records, own = _hosts(context, caller, "pool:get_all").all(), context.policy.project_scope(caller)
    return [
        Pool(
            name,
            sum(host.pool == name for host in records.hosts.values()),
            len(records.free(name)),
            [own] if own else projects,
        )
        for name, projects in records.pools.items()
        if not own or own in projects
    ]


def lend_pool(context: Context, caller: Caller, pool: str, project: str) -> None:
    _hosts(context, caller, "pool:lend").lend(pool, quotas.existing_project(context, caller, project), lent=True)
    audit.record(context)


def reclaim_pool(context: Context, caller: Caller, pool: str, project: str) -> None:
    hosts = _hosts(context, caller, "pool:lend")
    with suppress(NotFoundError):  # The project may have gone.
        project = quotas.existing_project(context, caller, project)
    hosts.lend(pool, project, lent=False)
    audit.record(context)


def _hosts(context: Context, caller: Caller, rule: str) -> Registration:
    context.policy.require(caller, rule)
    driver = context.drivers.get("hosts")
    assert isinstance(driver, HostsDriver)
    return driver.hosts
