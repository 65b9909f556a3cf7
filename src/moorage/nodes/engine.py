"""All that a driver needs to know of a container engine. Each method can be repeated after a crash."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, ClassVar

import httpx2

from moorage.model.cluster import NodeGroup
from moorage.model.errors import MoorageError
from moorage.model.observation import Observation
from moorage.nodes.description import Description, NodeFacts
from moorage.nodes.infrastructure import Infrastructure, Node


class Engine:
    scheme: ClassVar[str] = "https"
    """Of the cluster's `api_address`."""
    data_folder: ClassVar[str]
    """What to put on a node's volume."""
    has_kubernetes: ClassVar[bool] = False
    replaces_masters: ClassVar[bool] = True
    resizes_masters: ClassVar[bool] = True
    network_drivers: ClassVar[tuple[str, ...]]

    def describe_node(self, facts: NodeFacts) -> Description:
        raise NotImplementedError

    def api_address(self, infrastructure: Infrastructure) -> str:
        return f"{self.scheme}://{infrastructure.api_host}:{infrastructure.api_port}"

    def inspect(self, infrastructure: Infrastructure, seen: Observation, /) -> Observation:
        """Adds what the engine says of the machines that have booted, and whether the published address answers."""
        return seen

    def _api_obstacle(self, infrastructure: Infrastructure, path: str) -> str | None:
        """A master may be up before the address that users call leads to it."""
        try:
            reply = httpx2.get(infrastructure.api_url + path, verify=infrastructure.tls, timeout=5, trust_env=False)
            cause = None if reply.is_success else f"status {reply.status_code}"
        except httpx2.HTTPError as error:
            cause = str(error) or type(error).__name__
        return cause and f"the API to answer at {self.api_address(infrastructure)} ({cause})"

    def admit(self, infrastructure: Infrastructure, group: NodeGroup, node: Node, /) -> None:
        """Before a node of a running cluster starts, unless it has systemd."""

    def join(self, infrastructure: Infrastructure, group: NodeGroup, node: Node, /) -> None:
        """After that node has started. Returns once it is in."""

    def enrol(self, infrastructure: Infrastructure, group: NodeGroup, /) -> None:
        """Joins the machines that have booted, but which `inspect` reports as not running."""

    def drain(self, infrastructure: Infrastructure, group: NodeGroup, node: Node, /) -> None:
        """Moves its work elsewhere. If that fails or is cancelled, the node can stay."""

    def leave(self, infrastructure: Infrastructure, group: NodeGroup, node: Node, /) -> None:
        """Takes it out for good, alive or dead."""

    def release(self, infrastructure: Infrastructure, group: NodeGroup, node: Node, /) -> None:
        """Both of those, before its machine is deleted."""
        self.drain(infrastructure, group, node)
        self.leave(infrastructure, group, node)

    def addons(self, infrastructure: Infrastructure, /) -> Sequence[Mapping[str, Any]]:
        return ()

    def save_etcd(self, infrastructure: Infrastructure, path: Path, /) -> None:
        """Brings a snapshot from any master that answers."""
        raise MoorageError("This type of cluster has no etcd to take a snapshot of")
