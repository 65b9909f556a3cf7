"""The hosts, their pools and their clusters, in the driver's state. This is a stored format.

It is all one object, so that a host is given to a cluster in one step, and never to two.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, Literal, TypeVar

import msgspec

from moorage.drivers.contract import Cluster, NodeGroup, State
from moorage.drivers.hosts.ssh import Login, Session
from moorage.nodes import Platform

Result = TypeVar("Result")
DEFAULT_POOL = "default"


@dataclass(kw_only=True)
class Facts:
    """What the last check found, of the things that shape a node."""

    system: str
    architecture: str
    glibc: list[int]
    tools: list[str]
    cpus: int
    memory_mb: int
    machine_id: str
    in_container: bool
    resolver_file: str
    nameservers: list[str]

    @property
    def platform(self) -> Platform:
        return Platform(architecture=self.architecture, glibc=tuple(self.glibc), tools=self.tools)


@dataclass(kw_only=True)
class Member:
    """The machine that a host is, for as long as it is that one."""

    name: str
    number: int
    group: str
    """Its UUID."""
    revision: str
    version: str | None
    certified_at: float
    joins: bool
    """Whether the cluster's masters ran before this one came."""
    disks: list[str]
    """The names under which the volumes on its disk were made."""
    keeps: Literal["everything", "volumes", "nothing"]
    """What it keeps of the data that is already on the host."""
    stage: Literal["claimed", "prepared", "started", "booted", "leaving"] = "claimed"
    restores: bool = False
    """It founds etcd from a snapshot."""


@dataclass(kw_only=True)
class Leftovers:
    cluster: str
    node: str
    disks: list[str]


@dataclass(kw_only=True)
class Host:
    name: str
    pool: str
    login: Login
    sudo: bool
    node_address: str
    """The one that the other hosts call."""
    facts: Facts
    warnings: list[str]
    added_at: float
    cluster: str | None = None
    member: Member | None = None
    leftovers: Leftovers | None = None
    """What a cluster could not take off it."""
    problem: str | None = None
    """Why it could not be used, the last time that it was tried."""

    @property
    def session(self) -> Session:
        return Session(self.login, self.sudo)

    @property
    def is_spare(self) -> bool:
        return not (self.cluster or self.leftovers or self.problem)


@dataclass(kw_only=True)
class Network:
    """What a cluster keeps for life."""

    api_port: int
    api_host: str | None
    virtual_ip: str | None
    pod_range: str


@dataclass(kw_only=True)
class ClusterRecord:
    network: Network
    made: int = 0
    """How many machines it has had, so that no name is used twice."""
    nameservers: list[str] | None = None
    """Those of its first host, for a host that has none."""
    has_makers_etcd: bool = False
    """Whether a master has had the makers' etcd. It is newer than conda-forge's, and etcd cannot be downgraded."""
    restore_token: str | None = None


@dataclass(kw_only=True)
class Records:
    hosts: dict[str, Host] = field(default_factory=dict)
    pools: dict[str, list[str]] = field(default_factory=dict)
    """The projects that each is lent to."""
    clusters: dict[str, ClusterRecord] = field(default_factory=dict)

    def members(self, cluster: Cluster, group: NodeGroup | None = None) -> list[tuple[Host, Member]]:
        """The oldest first."""
        own = ((host, host.member) for host in self.hosts.values() if host.cluster == cluster.uuid and host.member)
        return sorted(
            (pair for pair in own if not group or pair[1].group == group.uuid), key=lambda pair: pair[1].number
        )

    def free(self, pool: str) -> list[Host]:
        """Those that are likeliest to work come first."""
        found = (host for host in self.hosts.values() if host.pool == pool and not host.cluster)
        return sorted(found, key=lambda host: (bool(host.problem), bool(host.leftovers)))


@dataclass(frozen=True)
class Store:
    state: State

    def read(self) -> Records:
        return msgspec.convert(self.state.read(), Records)

    def update(self, change: Callable[[Records], Result]) -> Result:
        """`change` may be called again, so it must have no other effect."""

        def on_json(data: dict[str, Any]) -> Result:
            result = change(records := msgspec.convert(data, Records))
            data.update(msgspec.to_builtins(records))
            return result

        return self.state.update(on_json)

    def change_member(self, host: Host, change: Callable[[Host, Member], object]) -> None:
        """Unless the host has become another machine meanwhile."""

        def if_the_same(records: Records) -> None:
            now = records.hosts.get(host.name)
            if (
                now
                and now.member
                and host.member
                and (now.cluster, now.member.name) == (host.cluster, host.member.name)
            ):
                change(now, now.member)

        self.update(if_the_same)


def pool_of(group: NodeGroup) -> str:
    return group.flavor_id or DEFAULT_POOL
