"""A cluster's machines, as their driver supplies them to an engine."""

import ssl
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from moorage.kube.connection import Access
from moorage.model import shaping
from moorage.model.cluster import NodeGroup
from moorage.model.target import Target
from moorage.nodes.description import NodeFacts, NodeOptions, Ports
from moorage.nodes.kubernetes.etcd_pod import EtcdPod
from moorage.nodes.retry import NotReadyError, Result
from moorage.nodes.settings import NodeSettings
from moorage.nodes.swarm.docker import Docker


@dataclass(frozen=True, kw_only=True)
class Node:
    name: str
    address: str
    """The one that the other nodes call."""
    external_address: str
    """The one that Moorage and users call."""
    booted: bool = True
    """Whether it has come up, and is not being removed."""


@dataclass(frozen=True, kw_only=True)
class Infrastructure(ABC):
    """By default, nodes are called over the network. A driver that has a shorter way overrides the calls."""

    target: Target
    api_host: str
    """The API's published address."""
    api_port: int
    inner_api_host: str
    """The API's address for nodes."""
    balanced: bool
    """Whether a load balancer has that address. Otherwise it moves from a master to its successor."""

    @abstractmethod
    def nodes(self, group: NodeGroup) -> Sequence[Node]:
        """The oldest first."""

    def booted(self, group: NodeGroup) -> list[Node]:
        """The newest first, since a rollout replaces it last."""
        return [node for node in reversed(self.nodes(group)) if node.booted]

    def masters(self, *, but: Node | None = None) -> list[Node]:
        return [node for node in self.booted(self.target.cluster.masters) if not but or node.name != but.name]

    def ask_masters(self, call: Callable[[Node], Result], *, but: Node | None = None) -> Result:
        """The first answer. Raises NotReadyError if there is none."""
        refusals = []
        for master in self.masters(but=but):
            try:
                return call(master)
            except NotReadyError as error:
                refusals.append(f"{master.name}: {error}")
        raise NotReadyError("; ".join(refusals) or "there is no master to ask")

    def node_options(self, group: NodeGroup) -> NodeOptions:
        return NodeOptions()

    def shaping_labels(self, group: NodeGroup, node: Node) -> Mapping[str, str]:
        """A driver that describes a node again at each boot gives those that the node was made with."""
        return shaping.in_effect(self.target.cluster, group) if self.target.template.coe == "kubernetes" else {}

    def facts(self, group: NodeGroup, node: Node) -> NodeFacts:
        """A driver replaces what it knows better, such as `joins_etcd`."""
        cluster = self.target.cluster
        return NodeFacts(
            cluster_id=cluster.uuid,
            cluster_name=cluster.name,
            name=node.name,
            address=node.address,
            external_address=node.external_address,
            nodegroup=group.name,
            role=group.role,
            masters={master.name: master.address for master in self.nodes(cluster.masters)},
            master_count=cluster.master_count,
            unconfigured=bool(group.node_labels or group.node_taints),
            # A master's own programs stay with its own API server, which is of their version.
            api_host=node.address if group.is_master else self.inner_api_host,
            api_port=self.api_port,
            api_aliases=(self.inner_api_host, self.api_host),
            keys=self.target.keys_of(group),
            certificate_lifetime=self.target.certificate_lifetime,
            ports=self.ports,
            options=self.node_options(group),
            settings=NodeSettings.of(self.shaping_labels(group, node)),
        )

    @property
    def ports(self) -> Ports:
        """Those on which the masters' programs listen."""
        return Ports(api=self.api_port)

    @property
    def api_url(self) -> str:
        return f"https://{self.api_host}:{self.api_port}"

    @cached_property
    def tls(self) -> ssl.SSLContext:
        """For calling the cluster as an admin."""
        return Access.as_admin(self.api_url, self.target.keys).log_in().tls

    def docker(self, node: Node) -> Docker:
        return Docker(url=f"https://{node.external_address}:{self.api_port}", tls=self.tls)

    def etcdctl(self, master: Node, *arguments: str) -> str:
        """Runs that master's etcdctl on its own etcd, and returns the output. Raises NotReadyError if it fails."""
        return self._etcd_pod(master).etcdctl(*arguments)

    def save_etcd(self, master: Node, path: Path) -> None:
        """Brings a snapshot to `path`, on Moorage's host. Raises NotReadyError if it fails."""
        self._etcd_pod(master).save(path)

    def _etcd_pod(self, master: Node) -> EtcdPod:
        options = self.node_options(self.target.cluster.masters)
        return EtcdPod(self.api_url, self.tls, master.name, options, self.target.progress)
