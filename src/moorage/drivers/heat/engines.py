"""The engines of `moorage.nodes`, with what a cloud adds: parameters, discovery, downloads, a metadata guard."""

import ipaddress
import secrets
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from moorage import nodes
from moorage.drivers.heat import discovery
from moorage.drivers.heat.boot import Boot, script
from moorage.drivers.heat.cluster_stack import ClusterStack, NewNode
from moorage.model.errors import InvalidError
from moorage.model.target import Target
from moorage.nodes.description import POD_RANGE, SERVICE_RANGE
from moorage.nodes.swarm.engine import DAEMON, SOCKET

_METADATA_GUARD = nodes.Process(name="metadata-guard", argv=script("metadata-guard"), once=True)
# Where kube-proxy's nftables mode is on by default.
_OLDEST = (1, 31)


class Engine(nodes.Engine):
    def describe(self, stack: ClusterStack, node: NewNode, /) -> Boot:
        return Boot.of(self.describe_node(node.facts(stack)))

    def api_probe(self, stack: ClusterStack, node: NewNode, /) -> tuple[str, str]:
        """What passes on a master while it should get the API's requests."""
        return "tcp", f"{node.address}:{stack.api_port}"

    def check(self, parameters: Mapping[str, Any], version: str | None) -> None:
        """Raise InvalidError for what it cannot honour."""

    def discover(self, target: Target, own_url: str | None, options: Mapping[str, Any]) -> dict[str, str]:
        """More parameters for a new stack."""
        return {}


@dataclass(frozen=True)
class Kubernetes(Engine, nodes.Kubernetes):
    masked: tuple[str, ...]
    """The system's own updater, which would reboot nodes undrained."""
    has_token: bool = False

    def describe(self, stack: ClusterStack, node: NewNode, /) -> Boot:
        description = self.describe_node(node.facts(stack))
        description.run_before(_METADATA_GUARD, "kubelet")
        nodes.add_downloads(description, str(node.group.wanted_version), stack.options["downloads_url"])
        description.masked += self.masked
        return Boot.of(description)

    def api_probe(self, stack: ClusterStack, node: NewNode, /) -> tuple[str, str]:
        return "https", f"{node.address}:{stack.api_port}/readyz"

    def check(self, parameters: Mapping[str, Any], version: str | None) -> None:
        if version is None:
            raise InvalidError(
                f"The image {parameters['server_image']} does not say which Kubernetes to run; "
                "set its property kube_version, or the label kube_tag, to a version such as v1.34.3"
            )
        if tuple(map(int, version[1:].split(".")[:2])) < _OLDEST:
            raise InvalidError(f"Kubernetes {version} is too old; the oldest that nodes can run is v1.31")
        pods = ipaddress.IPv4Network(parameters.get("flannel_network_cidr", POD_RANGE))
        if not 0 < int(parameters.get("flannel_network_subnetlen", 24)) - pods.prefixlen <= 16:
            raise InvalidError(f"The label flannel_network_subnetlen must be 1 to 16 more than the length of {pods}")
        ranges = {"pods": pods, "Services": ipaddress.IPv4Network(SERVICE_RANGE)}
        if (subnet := parameters.get("fixed_network_cidr")) and ":" not in subnet:
            ranges["nodes"] = ipaddress.IPv4Network(subnet)
        for first, second in (("pods", "Services"), ("nodes", "pods"), ("nodes", "Services")):
            if first in ranges and ranges[first].overlaps(ranges[second]):
                raise InvalidError(
                    f"The addresses of {first} ({ranges[first]}) and of {second} ({ranges[second]}) overlap; "
                    "choose others with the label fixed_subnet_cidr or flannel_network_cidr"
                )

    def discover(self, target: Target, own_url: str | None, options: Mapping[str, Any]) -> dict[str, str]:
        service = options["etcd_discovery_url"]
        url = own_url or (service and discovery.ask_etcd_service(service, target.cluster.master_count))
        found = {"discovery_url": url} if url else {}
        if self.has_token:
            found["token"] = url.rstrip("/").rpartition("/")[2] if url else secrets.token_hex(16)
        return found


class Swarm(Engine, nodes.Swarm):
    def describe(self, stack: ClusterStack, node: NewNode, /) -> Boot:
        description = self.describe_node(node.facts(stack))
        description.run_before(_METADATA_GUARD, DAEMON)
        description.masked.append("zincati.service")
        return Boot.of(description)

    def api_probe(self, stack: ClusterStack, node: NewNode, /) -> tuple[str, str]:
        """Docker would log each bare connection to its port."""
        return "path", SOCKET

    def discover(self, target: Target, own_url: str | None, options: Mapping[str, Any]) -> dict[str, str]:
        """Swarm mode needs none. It is for an operator's template."""
        url_format = options["swarm_discovery_url"]
        url = own_url or (url_format and discovery.fill(url_format, "cluster_id", target.cluster.uuid))
        return {"discovery_url": url} if url else {}


class Mesos(Engine, nodes.Mesos):
    pass
