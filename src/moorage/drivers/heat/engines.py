"""The engines of `moorage.nodes`, with what a cloud adds: parameters, discovery, downloads, a metadata guard."""

import ipaddress
import secrets
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from moorage import nodes
from moorage.drivers import values
from moorage.drivers.contract import InvalidError, NodeGroup, Target
from moorage.drivers.heat import discovery
from moorage.drivers.heat.settings import HeatSettings
from moorage.drivers.heat.stacks import Stack
from moorage.model import versions
from moorage.nodes.description import POD_RANGE, SERVICE_RANGE
from moorage.nodes.kubernetes.node_agents import PROXY_CONFIGURATION
from moorage.nodes.render.systemd import script
from moorage.nodes.swarm.engine import CONFIGURATION, DAEMON, SOCKET

_METADATA_GUARD = nodes.Process(name="metadata-guard", argv=script("metadata-guard"), once=True)
_PROXY_MODE = nodes.Process(name="proxy-mode", argv=script("proxy-mode", PROXY_CONFIGURATION), once=True)
# Where kube-proxy's nftables mode is on by default.
_OLDEST = (1, 31)


class Engine(nodes.Engine):
    def adapt(self, node: nodes.Description, group: NodeGroup, settings: HeatSettings, /) -> None:
        """Adds to the description what a server in a cloud needs."""

    def replaces_masters_of(self, root: Stack) -> bool:
        return self.replaces_masters

    def api_probe(self, node: nodes.NodeFacts, /) -> tuple[str, str]:
        """What passes on a master while it should get the API's requests."""
        return "tcp", f"{node.address}:{node.ports.api}"

    def check(self, parameters: Mapping[str, Any], version: str | None) -> None:
        """Raise InvalidError for what it cannot honour."""

    def discover(self, target: Target, own_url: str | None, settings: HeatSettings) -> dict[str, str]:
        """More parameters for a new stack."""
        return {}


@dataclass(frozen=True)
class Kubernetes(Engine, nodes.Kubernetes):
    masked: tuple[str, ...]
    """The system's own updater, which would reboot nodes undrained."""
    has_token: bool = False

    def adapt(self, node: nodes.Description, group: NodeGroup, settings: HeatSettings, /) -> None:
        node.run_before(_METADATA_GUARD, "kubelet")
        node.run_before(_PROXY_MODE, "kube-proxy")
        nodes.add_downloads(node, str(group.wanted_version), settings.downloads_url)
        node.masked += self.masked

    def api_probe(self, node: nodes.NodeFacts, /) -> tuple[str, str]:
        return "https", f"{node.address}:{node.ports.api}/readyz"

    def check(self, parameters: Mapping[str, Any], version: str | None) -> None:
        if version is None:
            raise InvalidError(
                f"The image {parameters['server_image']} does not say which Kubernetes to run; "
                "set its property kube_version, or the label kube_tag, to a version such as v1.34.3"
            )
        if (versions.parse(version) or ()) < _OLDEST:
            raise InvalidError(f"Kubernetes {version} is too old; the oldest that nodes can run is v1.31")
        pods = ipaddress.IPv4Network(parameters.get("flannel_network_cidr", POD_RANGE))
        if not 0 < int(parameters.get("flannel_network_subnetlen", 24)) - pods.prefixlen <= 16:
            raise InvalidError(f"The label flannel_network_subnetlen must be 1 to 16 more than the length of {pods}")
        ranges = {"flannel_network_cidr": str(pods), "the Services' range": SERVICE_RANGE}
        if (subnet := parameters.get("fixed_network_cidr")) and ":" not in subnet:
            ranges["the nodes' range, which fixed_subnet_cidr sets"] = subnet
        values.check_apart(ranges)

    def discover(self, target: Target, own_url: str | None, settings: HeatSettings) -> dict[str, str]:
        service = settings.etcd_discovery_url
        url = own_url or (service and discovery.ask_etcd_service(service, target.cluster.master_count))
        found = {"discovery_url": url} if url else {}
        if self.has_token:
            found["token"] = url.rstrip("/").rpartition("/")[2] if url else secrets.token_hex(16)
        return found


class Swarm(Engine, nodes.Swarm):
    def adapt(self, node: nodes.Description, group: NodeGroup, settings: HeatSettings, /) -> None:
        node.run_before(_METADATA_GUARD, DAEMON)
        mtu = script("docker-mtu", node.facts.address, CONFIGURATION)
        node.run_before(nodes.Process(name="docker-mtu", argv=mtu, once=True), DAEMON)
        node.masked.append("zincati.service")

    def api_probe(self, node: nodes.NodeFacts, /) -> tuple[str, str]:
        """Docker would log each bare connection to its port."""
        return "path", SOCKET

    def discover(self, target: Target, own_url: str | None, settings: HeatSettings) -> dict[str, str]:
        """Swarm mode needs none. It is for an operator's template."""
        url_format = settings.swarm_discovery_url
        url = own_url or (url_format and discovery.fill(url_format, "cluster_id", target.cluster.uuid))
        return {"discovery_url": url} if url else {}


class Mesos(Engine, nodes.Mesos):
    def replaces_masters_of(self, root: Stack) -> bool:
        """The first release set every node up with the masters' addresses for good."""
        return "format" in root.facts
