import os
from collections.abc import Callable
from contextlib import closing
from itertools import islice
from typing import Self

from moorage.client.clusters import Clusters
from moorage.client.connection import Connection
from moorage.client.federations import Federations
from moorage.client.hosts import Hosts
from moorage.client.nodegroups import NodeGroups
from moorage.client.operations import Operations
from moorage.client.quotas import Quotas
from moorage.client.records import AuditEntry, Service, Stats, Token, parse
from moorage.client.schedules import Schedules
from moorage.client.snapshots import Snapshots
from moorage.client.templates import Templates
from moorage.client.users import Users
from moorage.model.errors import MoorageError


class Client:
    """Wherever a cluster or a template is named, its UUID will do as well."""

    def __init__(
        self, url: str, token: str, *, timeout: float = 60, on_warning: Callable[[str], None] | None = None
    ) -> None:
        """`timeout` is the seconds allowed to one request, not to a wait. By default, warnings are logged."""
        self._connection = Connection(url, token, timeout, on_warning)
        self.templates = Templates(self._connection)
        self.operations = Operations(self._connection)
        self.clusters = Clusters(self._connection)
        self.nodegroups = NodeGroups(self._connection)
        self.federations = Federations(self._connection)
        self.snapshots = Snapshots(self._connection)
        self.schedules = Schedules(self._connection)
        self.hosts = Hosts(self._connection)
        self.quotas = Quotas(self._connection)
        self.users = Users(self._connection)

    @classmethod
    def from_environment(cls) -> Self:
        """The server of MOORAGE_URL and MOORAGE_TOKEN."""
        url, token = os.environ.get("MOORAGE_URL"), os.environ.get("MOORAGE_TOKEN")
        if not (url and token):
            raise MoorageError('MOORAGE_URL and MOORAGE_TOKEN are not both set; run: eval "$(moorage env)"')
        return cls(url, token)

    def stats(self, project: str | None = None) -> Stats:
        """Of the caller's project. An admin gets the total, or that of `project`."""
        return parse(Stats, self._connection.get("stats", **({"project_id": project} if project else {})))

    def services(self) -> list[Service]:
        return [parse(Service, item) for item in self._connection.get("mservices")["mservices"]]

    def audit(self, *, limit: int = 100) -> list[AuditEntry]:
        """Who did what, newest first."""
        return [parse(AuditEntry, item) for item in islice(self._connection.get_all("audit", "audit"), limit)]

    def close(self) -> None:
        self._connection.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def log_in(url: str, user: str, password: str, *, timeout: float = 60) -> Token:
    """A token for one of the server's built-in users."""
    proof = {"methods": ["password"], "password": {"user": {"name": user, "password": password}}}
    with closing(Connection(url, "", timeout)) as connection:
        reply = connection.send("POST", "auth", "tokens", root="identity/v3", json={"auth": {"identity": proof}})
    return parse(Token, {"token": reply.headers["X-Subject-Token"], "expires_at": reply.json()["token"]["expires_at"]})
