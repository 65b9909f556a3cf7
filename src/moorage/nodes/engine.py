"""All that a driver needs to know of a container engine. Each method can be repeated after a crash."""

from collections.abc import Mapping, Sequence
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, ClassVar

from moorage.model.cluster import NodeGroup
from moorage.model.errors import MoorageError
from moorage.model.observation import Observation
from moorage.nodes.description import Description, NodeFacts
from moorage.nodes.infrastructure import Infrastructure, Node

_SNAPSHOTS_KEPT = 3


class Engine:
    scheme: ClassVar[str] = "https"
    """Of the cluster's `api_address`."""
    data_folder: ClassVar[str]
    """What to put on a node's volume."""
    has_kubernetes: ClassVar[bool] = False
    replaces_masters: ClassVar[bool] = True
    network_drivers: ClassVar[tuple[str, ...]]

    def describe_node(self, facts: NodeFacts) -> Description:
        return Description(facts)

    def api_address(self, infrastructure: Infrastructure) -> str:
        return f"{self.scheme}://{infrastructure.api_host}:{infrastructure.api_port}"

    def inspect(self, infrastructure: Infrastructure, seen: Observation, /) -> Observation:
        """Adds what the engine says of the machines that have booted, and whether the published address answers."""
        return seen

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

    def snapshot(self, infrastructure: Infrastructure, path: Path, /) -> None:
        raise MoorageError("This type of cluster has no etcd to take a snapshot of")

    def keep_snapshot(self, infrastructure: Infrastructure, folder: Path) -> Path:
        """Saves a new one in `folder`, which keeps the last three."""
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        self.snapshot(infrastructure, path := folder / f"etcd-{datetime.now(UTC):%Y%m%dT%H%M%SZ}.db")
        for old in sorted(folder.glob("etcd-*"))[:-_SNAPSHOTS_KEPT]:
            old.unlink()
        return path
