"""A cluster whose own stack has been made, as the engines of `moorage.nodes` see it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from moorage.drivers import values
from moorage.drivers.contract import NodeGroup
from moorage.drivers.heat.definitions import Definition
from moorage.drivers.heat.inventory import Inventory, Server
from moorage.drivers.heat.settings import HeatSettings
from moorage.drivers.heat.stacks import Stack, Stacks
from moorage.drivers.openstack.connections import Cloud
from moorage.nodes import Infrastructure, NodeOptions
from moorage.nodes.description import POD_RANGE


@dataclass(frozen=True, kw_only=True)
class ClusterStack(Infrastructure):
    definition: Definition
    stacks: Stacks
    inventory: Inventory
    root: Stack
    """For the parameters and outputs that last."""
    parameters: Mapping[str, Any]
    """Those of the stack, laid over those of the definition that the stack does not take."""
    settings: HeatSettings
    cloud: Cloud

    def nodes(self, group: NodeGroup) -> Sequence[Server]:
        return self.inventory.servers(group)

    def node_options(self, group: NodeGroup) -> NodeOptions:
        return node_options(self.parameters)


def node_options(parameters: Mapping[str, Any]) -> NodeOptions:
    return NodeOptions(
        pod_range=parameters.get("flannel_network_cidr", POD_RANGE),
        pod_subnet_length=int(parameters.get("flannel_network_subnetlen", 24)),
        vxlan=values.boolean(parameters.get("flannel_use_vxlan", True)),
        image_prefix=parameters.get("container_infra_prefix") or "",
        insecure_registry=parameters.get("insecure_registry"),
        etcd_token=parameters.get("token"),
    )
