"""The names in Magnum's Heat templates, and the machines of one of their stacks."""

from collections.abc import Mapping
from typing import NamedTuple

from moorage.drivers.contract import Cluster, Machine, NodeGroup
from moorage.drivers.heat.stacks import Stack


class Names(NamedTuple):
    size: str
    to_remove: str | None
    """These two are parameters."""
    workers: str
    """The ResourceGroup, and the output with its floating addresses. That with `_private` has the fixed ones."""


_SWARM = Names("number_of_nodes", None, "swarm_nodes")
NAMES = {
    "kubernetes": Names("number_of_minions", "minions_to_remove", "kube_minions"),
    "swarm": _SWARM,
    "swarm-mode": _SWARM,
    "mesos": Names("number_of_slaves", "slaves_to_remove", "mesos_slaves"),
}


def masters(cluster: Cluster, root: Stack) -> list[Machine]:
    """They never change, so Heat is not asked."""
    group = cluster.masters
    addresses = dict(enumerate(group.node_addresses))
    return [
        _machine(group, f"{root.name}-master-{index}", addresses.get(index))
        for index in range(master_count(cluster, root))
    ]


def master_count(cluster: Cluster, root: Stack) -> int:
    return int(root.parameters.get("number_of_masters", cluster.master_count))


def workers(
    cluster: Cluster, group: NodeGroup, stack: Stack, names: Names, servers: Mapping[str, str]
) -> list[Machine]:
    """`stack` has its outputs, whose lists are in the order of the indexes."""
    addresses = dict(enumerate(stack.outputs.get(names.workers + "_private" * (not cluster.floating_ip_enabled)) or ()))
    return [
        _machine(group, f"{stack.name}-node-{index}", addresses.get(place), servers[index])
        for place, index in enumerate(sorted(servers, key=int))
    ]


def index_of(name: str) -> str:
    return name.rpartition("-")[2]


def _machine(group: NodeGroup, name: str, address: str | None, server_id: str | None = None) -> Machine:
    """Magnum names a server after its stack, and the node has that name in lower case."""
    return Machine(
        name=name.lower(),
        nodegroup=group.name,
        running=True,
        revision=group.revision,
        address=address or None,
        server_id=server_id,
    )
