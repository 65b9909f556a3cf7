"""A cluster whose own stack has been made, and the nodes that are added to it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from moorage.drivers.heat import values
from moorage.drivers.heat.inventory import Inventory, Server
from moorage.model.cluster import NodeGroup
from moorage.nodes import Infrastructure, Node, NodeFacts, NodeOptions, proxy_environment
from moorage.nodes.description import POD_RANGE


@dataclass(frozen=True, kw_only=True)
class ClusterStack(Infrastructure):
    inventory: Inventory
    options: Mapping[str, Any]
    """The driver's settings."""
    parameters: Mapping[str, Any]
    """Those of the stack, laid over those of the definition that the stack does not take."""

    def nodes(self, group: NodeGroup) -> Sequence[Server]:
        return self.inventory.servers(group)

    def node_options(self, group: NodeGroup) -> NodeOptions:
        return _options(self.parameters)


@dataclass(frozen=True, kw_only=True)
class NewNode(Node):
    group: NodeGroup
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

    def facts(self, stack: ClusterStack) -> NodeFacts:
        options = _options(self.parameters)
        options = replace(
            options,
            proxy_env=self.proxies(stack.inner_api_host, options.pod_range, *self.masters.values()),
            # A discovery URL is for the masters that the cluster was created with, and cannot be used twice.
            etcd_discovery_url=self.parameters.get("discovery_url") if self.is_original else None,
        )
        facts = stack.facts(self.group, self)
        return replace(
            facts, masters=self.masters, joins_etcd=not self.is_founder, options=options, runtime_after=self.after
        )

    def proxies(self, *direct: str) -> dict[str, str]:
        http, https, excepted = (self.parameters.get(f"{kind}_proxy") for kind in ("http", "https", "no"))
        return proxy_environment(http, https, excepted, *direct)


def _options(parameters: Mapping[str, Any]) -> NodeOptions:
    return NodeOptions(
        pod_range=parameters.get("flannel_network_cidr", POD_RANGE),
        pod_subnet_length=int(parameters.get("flannel_network_subnetlen", 24)),
        vxlan=values.boolean(parameters.get("flannel_use_vxlan", True)),
        image_prefix=parameters.get("container_infra_prefix") or "",
        insecure_registry=parameters.get("insecure_registry"),
        etcd_token=parameters.get("token"),
    )
