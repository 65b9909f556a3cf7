"""What the Heat driver needs to know of a container orchestrator."""

import ssl
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar

from moorage.drivers.contract import Target
from moorage.drivers.heat.boot import Boot, script
from moorage.drivers.heat.inventory import Inventory, Server
from moorage.drivers.kubernetes.description import NodeFacts, Ports, Process
from moorage.kube.connection import Access
from moorage.model.cluster import NodeGroup
from moorage.model.credentials import Authority
from moorage.model.errors import MoorageError
from moorage.model.observation import Observation
from moorage.pki import certificates

__all__ = ["Engine", "NewNode", "Site"]

METADATA_GUARD = Process(name="metadata-guard", argv=script("metadata-guard"), once=True)


@dataclass(frozen=True, kw_only=True)
class Site:
    """A cluster whose own stack has been made."""

    target: Target
    inventory: Inventory
    options: Mapping[str, Any]
    """The driver's."""
    parameters: Mapping[str, Any]
    """Those of that stack, laid over those of the definition that the stack does not take."""
    api_host: str
    inner_api_host: str
    """Where nodes reach the API."""
    balanced: bool

    @property
    def api_port(self) -> int:
        return int(self.parameters["api_port"])

    def access(self) -> Access:
        keys = self.target.keys
        pair = certificates.issue(keys.authorities[Authority.KUBERNETES], "moorage", group=certificates.ADMIN_GROUP)
        server = f"https://{self.api_host}:{self.api_port}"
        return Access(server, keys.trusted[Authority.KUBERNETES], pair.certificate, pair.key)

    def tls(self) -> ssl.SSLContext:
        return self.access().log_in().tls


@dataclass(frozen=True, kw_only=True)
class NewNode:
    name: str
    group: NodeGroup
    address: str
    external_address: str
    parameters: Mapping[str, Any]
    """The definition's for its group, under the cluster's lasting ones."""
    masters: Mapping[str, str]
    """The address of each, by its name: this node too, if it is one."""
    is_founder: bool
    """Whether it is one of the masters that begin the cluster together."""
    is_original: bool
    """Whether no master has been removed yet."""
    after: tuple[str, ...]
    """The processes that make its `data_folder` ready."""

    def facts(self, site: Site) -> NodeFacts:
        return NodeFacts(
            cluster_id=site.target.cluster.uuid,
            name=self.name,
            address=self.address,
            nodegroup=self.group.name,
            role=self.group.role,
            masters=self.masters,
            joins_etcd=not self.is_founder,
            unconfigured=bool(self.group.node_labels or self.group.node_taints),
            # A master's own programs stay with its own API server, which is of their version.
            api_host=self.address if self.group.is_master else site.inner_api_host,
            api_port=site.api_port,
            api_aliases=(site.inner_api_host, site.api_host, self.external_address),
            keys=site.target.keys_of(self.group),
            certificate_lifetime=site.target.certificate_lifetime,
            ports=Ports(api=site.api_port),
        )

    def proxies(self, *direct: str) -> dict[str, str]:
        variables = {
            name.upper(): self.parameters[name] for name in ("http_proxy", "https_proxy") if self.parameters.get(name)
        }
        skipped = filter(None, (self.parameters.get("no_proxy"), "localhost", "127.0.0.1", *direct))
        variables |= {"NO_PROXY": ",".join(skipped)} if variables else {}
        return variables | {name.lower(): value for name, value in variables.items()}


class Engine(ABC):
    scheme: ClassVar[str] = "https"
    """Of the cluster's `api_address`."""
    data_folder: ClassVar[str]
    """Where a node's volume is mounted."""
    has_kubernetes: ClassVar[bool] = False
    replaces_masters: ClassVar[bool] = True
    network_drivers: ClassVar[tuple[str, ...]]

    @abstractmethod
    def describe(self, site: Site, node: NewNode) -> Boot: ...

    def api_probe(self, site: Site, node: NewNode) -> tuple[str, str]:
        """What passes on a master while it should get the API's requests."""
        return "tcp", f"{node.address}:{site.api_port}"

    def check(self, parameters: Mapping[str, Any], version: str | None) -> None:  # noqa: B027
        """Raise InvalidError for what it cannot honour."""

    def discover(self, target: Target, own_url: str | None, options: Mapping[str, Any]) -> dict[str, str]:
        """More parameters for a new stack."""
        return {}

    def inspect(self, site: Site, seen: Observation) -> Observation:
        """Add what the orchestrator says of the machines that have booted."""
        return seen

    def enrol(self, site: Site, group: NodeGroup) -> None:  # noqa: B027
        """Act on the machines that `inspect` has reported as not running."""

    def release(self, site: Site, group: NodeGroup, server: Server) -> None:  # noqa: B027
        """Take a machine out, before its server is deleted. Safe to repeat."""

    def addons(self, site: Site) -> Sequence[Mapping[str, Any]]:
        return ()

    def snapshot(self, site: Site, path: Path) -> None:
        raise MoorageError("This type of cluster has no etcd")
