import builtins
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from typing import Any

from moorage.client.connection import Resource
from moorage.client.records import Host, HostKey, Pool, parse


@dataclass(frozen=True)
class Login:
    """How the server reaches a host over SSH."""

    address: str
    user: str = "root"
    port: int = 22
    private_key: str | None = field(default=None, repr=False)
    """Its text."""
    agent_socket: str | None = None
    """On the server's own machine."""
    host_key: str | None = None
    """A public key or its SHA256 fingerprint. By default, the one that the host shows is pinned."""


class Hosts(Resource):
    """A host is given by its name or its address."""

    def add(
        self,
        login: Login,
        *,
        jump_hosts: Sequence[Login] = (),
        name: str | None = None,
        pool: str | None = None,
        sudo: bool | None = None,
        node_address: str | None = None,
    ) -> Host:
        """It is checked first, and refused with all that is wrong. To add one again changes how it is reached."""
        choices = {"name": name, "pool": pool, "sudo": sudo, "node_address": node_address}
        return parse(Host, self._call("POST", "hosts", json=_route(login, jump_hosts) | choices))

    def scan(self, login: Login, *, jump_hosts: Sequence[Login] = ()) -> builtins.list[HostKey]:
        """The keys that its jump hosts and the host show, to look at before they are pinned."""
        found = self._call("POST", "host_keys", json=_route(login, jump_hosts))
        return [parse(HostKey, item) for item in found["host_keys"]]

    def get(self, host: str) -> Host:
        return parse(Host, self._connection.get("hosts", host))

    def check(self, host: str) -> Host:
        """Takes off what a cluster has left there, and checks it again."""
        return parse(Host, self._call("POST", "hosts", host, "check"))

    def remove(self, host: str, *, force: bool = False) -> None:
        """`force` forgets one that could not be cleaned."""
        self._connection.send("DELETE", "hosts", host, params={"force": force})

    def pools(self) -> builtins.list[Pool]:
        return [parse(Pool, item) for item in self._connection.get("pools")["pools"]]

    def lend(self, pool: str, project: str) -> None:
        self._connection.send("PUT", "pools", pool, "projects", project)

    def reclaim(self, pool: str, project: str) -> None:
        """The project's clusters keep the hosts that they have."""
        self._connection.send("DELETE", "pools", pool, "projects", project)

    def list(self) -> builtins.list[Host]:
        return [parse(Host, item) for item in self._connection.get("hosts")["hosts"]]


def _route(login: Login, jump_hosts: Sequence[Login]) -> dict[str, Any]:
    return {**asdict(login), "jump_hosts": [asdict(item) for item in jump_hosts]}
