from datetime import UTC, datetime
from typing import Annotated, Any, Literal

from fastapi import APIRouter, Query
from pydantic import BaseModel, Field

from moorage.api.magnum.common import NO_QUERY, Body, Call, Options, Time, wrapping
from moorage.drivers.hosts import records, ssh
from moorage.model.errors import InvalidError
from moorage.services import hosts

router = APIRouter(tags=["hosts"])
Name = Annotated[str, Field(max_length=50, pattern=hosts.NAME_PATTERN)]
Address = Annotated[str, Field(max_length=253, pattern=hosts.ADDRESS_PATTERN)]


class Login(Body):
    address: Address = Field(description="A host name or an IPv4 address")
    user: str = Field("root", max_length=64, pattern=hosts.USER_PATTERN)
    port: int = Field(22, ge=1, le=65535)
    private_key: str | None = Field(None, max_length=20_000, description="Stored encrypted, and never returned")
    agent_socket: str | None = Field(
        None, max_length=107, pattern=r"^/[A-Za-z0-9_./@+-]+$", description="On the server's own machine"
    )
    host_key: str | None = Field(
        None, max_length=4096, description="A public key or its SHA256 fingerprint. By default, the one that it shows"
    )


class Route(Login):
    jump_hosts: list[Login] = Field([], max_length=4, description="The nearest to the server comes first")


class NewHost(Route):
    name: Name | None = None
    pool: Name = records.DEFAULT_POOL
    sudo: bool | None = Field(None, description="By default, for every user but root")
    node_address: Address | None = Field(None, description="The IPv4 address that other hosts call")


class Removal(Options):
    force: bool = False


class HostKey(BaseModel):
    address: str
    host_key: str
    fingerprint: str


class Host(HostKey):
    name: str
    pool: str
    state: Literal["free", "in use", "to be cleaned", "unusable"]
    user: str
    port: int
    sudo: bool
    jump_hosts: list[str]
    node_address: str
    system: str
    architecture: str
    cpus: int
    memory_mb: int
    cluster_id: str | None
    node: str | None
    problem: str | None
    warnings: list[str]
    created_at: Time


class Pool(BaseModel):
    name: str
    hosts: int
    free: int
    projects: list[str]


@router.post("/hosts", status_code=201, response_model=Host, dependencies=NO_QUERY)
def add_host(call: Call, body: NewHost) -> dict[str, Any]:
    if not (body.private_key or body.agent_socket):
        raise InvalidError("A host needs a private_key or an agent_socket to log in with")
    choices = body.model_dump(include={"name", "pool", "sudo", "node_address"})
    return _record(hosts.add_host(call.context, call.caller, _login(body), **choices))


@router.post("/host_keys", **wrapping("host_keys", HostKey, paged=False), dependencies=NO_QUERY)
def scan_host_keys(call: Call, body: Route) -> dict[str, Any]:
    """The keys that its jump hosts and the host show. Nothing is stored."""
    return {"host_keys": [_key(login) for login in _hops(hosts.scan_host(call.context, call.caller, _login(body)))]}


@router.get("/hosts", **wrapping("hosts", Host, paged=False), dependencies=NO_QUERY)
def list_hosts(call: Call) -> dict[str, Any]:
    return {"hosts": [_record(host) for host in hosts.list_hosts(call.context, call.caller)]}


@router.get("/hosts/{name}", response_model=Host, dependencies=NO_QUERY)
def show_host(call: Call, name: str) -> dict[str, Any]:
    return _record(hosts.get_host(call.context, call.caller, name))


@router.post("/hosts/{name}/check", response_model=Host, dependencies=NO_QUERY)
def check_host(call: Call, name: str) -> dict[str, Any]:
    return _record(hosts.check_host(call.context, call.caller, name))


@router.delete("/hosts/{name}", status_code=204)
def remove_host(call: Call, name: str, query: Annotated[Removal, Query()]) -> None:
    hosts.remove_host(call.context, call.caller, name, force=query.force)


@router.get("/pools", **wrapping("pools", Pool, paged=False), dependencies=NO_QUERY)
def list_pools(call: Call) -> dict[str, Any]:
    return {"pools": [pool._asdict() for pool in hosts.list_pools(call.context, call.caller)]}


@router.put("/pools/{pool}/projects/{project}", status_code=204, dependencies=NO_QUERY)
def lend_pool(call: Call, pool: str, project: str) -> None:
    hosts.lend_pool(call.context, call.caller, pool, project)


@router.delete("/pools/{pool}/projects/{project}", status_code=204, dependencies=NO_QUERY)
def reclaim_pool(call: Call, pool: str, project: str) -> None:
    hosts.reclaim_pool(call.context, call.caller, pool, project)


def _login(route: Route) -> ssh.Login:
    login = None
    for hop in (*route.jump_hosts, route):
        login = ssh.Login(**hop.model_dump(include=set(Login.model_fields)), jump=login)
    assert login
    return login


def _hops(login: ssh.Login | None) -> list[ssh.Login]:
    return [*_hops(login.jump), login] if login else []


def _key(login: ssh.Login) -> dict[str, Any]:
    return {"address": login.address, "host_key": login.host_key, "fingerprint": login.fingerprint}


def _record(host: records.Host) -> dict[str, Any]:
    return {
        **_key(host.login),
        **{name: getattr(host, name) for name in ("name", "pool", "sudo", "node_address", "problem", "warnings")},
        **{name: getattr(host.facts, name) for name in ("system", "architecture", "cpus", "memory_mb")},
        "state": hosts.state_of(host),
        "user": host.login.user,
        "port": host.login.port,
        "jump_hosts": [login.address for login in _hops(host.login.jump)],
        "cluster_id": host.cluster,
        "node": host.member and host.member.name,
        "created_at": datetime.fromtimestamp(int(host.added_at), UTC),
    }
