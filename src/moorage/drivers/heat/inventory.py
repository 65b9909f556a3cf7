"""Sorts a cluster's stacks: its own, one for each added node group, and one for each server.

The tags are a stored format: a later release must still read them.
"""

from collections.abc import Sequence
from dataclasses import dataclass

from moorage.drivers.heat.stacks import Stack
from moorage.model.cluster import Cluster, NodeGroup
from moorage.model.node_settings import host_label
from moorage.nodes import Node

_UNREADY = ("INIT", "CREATE_IN_PROGRESS", "CREATE_FAILED", "DELETE")


@dataclass(frozen=True, kw_only=True)
class Server(Node):
    stack: Stack
    group_id: str
    place: int
    """Its index in its ResourceGroup. A removed one is never used again."""
    revision: str
    version: str | None
    founders: int
    """The masters in places below this one began the cluster together."""


class Inventory:
    def __init__(self, stacks: Sequence[Stack]) -> None:
        self.stacks = stacks
        self.root = next((item for item in stacks if item.facts.get("kind") == "cluster"), None)
        found = (_server(item) for item in stacks if item.facts.get("kind") == "server")
        self._servers = sorted(found, key=lambda item: item.place)

    @property
    def ready(self) -> bool:
        """Whether what the machines share has been made, and is not being deleted."""
        return self.root is not None and not self.root.status.startswith(_UNREADY)

    def holder(self, group: NodeGroup) -> Stack | None:
        """The stack with the group's places."""
        if group.is_default:
            return self.root
        return next((item for item in self.of_group(group) if item.facts.get("kind") == "nodegroup"), None)

    def of_group(self, group: NodeGroup) -> list[Stack]:
        return [item for item in self.stacks if item.facts.get("group") == group.uuid]

    def servers(self, group: NodeGroup) -> list[Server]:
        """Without those that are being deleted."""
        return [item for item in self._servers if item.group_id == group.uuid and not item.stack.going]

    def awaited(self, group: NodeGroup) -> str | None:
        """What keeps the group from being changed now. A server that boots does not."""
        holder = self.holder(group)
        if holder and holder.busy and (self.ready or not group.is_default):
            return holder.awaited
        return next((item.awaited for item in self.of_group(group) if item.going), None)


def machine_name(cluster: Cluster, group: NodeGroup, place: int) -> str:
    """An added group may have the name of one that was deleted, so its id is in the name too."""
    stem = group.name.removeprefix("default-") if group.is_default else f"{host_label(group.name, 14)}-{group.uuid[:4]}"
    return f"{host_label(cluster.name, 36)}-{stem}-{place}"


def stack_name(cluster: Cluster, part: str = "") -> str:
    """Heat wants a letter first, and a name that no other stack of the project has."""
    return f"moorage-{part or host_label(cluster.name, 36)}-{cluster.uuid[:8]}"


def group_stack_name(cluster: Cluster, group: NodeGroup) -> str:
    return stack_name(cluster, machine_name(cluster, group, 0).removesuffix("-0"))


def _server(stack: Stack) -> Server:
    facts = stack.facts
    return Server(
        stack=stack,
        name=facts["name"],
        group_id=facts["group"],
        place=int(facts["place"]),
        revision=facts["revision"],
        version=facts.get("version"),
        address=facts["address"],
        external_address=facts["external_address"],
        booted=not (stack.busy or stack.failed),
        founders=int(facts.get("founders", 0)),
    )
