"""Where a local cluster keeps its state, and which addresses it has. This is a stored format.

CLUSTER-ID/
    cluster.json  cgroups.json  numbers.json  hub.lock  hub.log  hub.sock  ports.json
    kept/GROUP-ID/      the volumes of a group that has no node
    images/             the archives that were loaded, for later nodes
    snapshots/          of etcd, from the first release, until Moorage has taken them over
    nodes/NAME/
        node.json  node.lock
        disk/           the node's root; its logs are in var/log/moorage
"""

import json
from contextlib import suppress
from dataclasses import asdict, dataclass, field
from enum import StrEnum
from pathlib import Path

import msgspec

from moorage.drivers.local.runtime import daemon
from moorage.drivers.local.runtime.edge import PORTS_FILE, Port
from moorage.drivers.local.runtime.init import LOG_FOLDER
from moorage.drivers.local.runtime.volumes import FOLDER as VOLUMES
from moorage.model.cluster import MASTER_ROLE, NodeGroup
from moorage.model.errors import MoorageError
from moorage.model.node_settings import host_label
from moorage.nodes.description import POD_RANGE, Ports
from moorage.nodes.swarm.engine import API_PORT
from moorage.util.files import write_private

FORMAT = 1
NODE_RANGE = "10.213.0.0/24"
HUB_ADDRESS = "10.213.0.1"
HOST_ALIAS = "10.213.0.2"
SLOTS = range(10, 255)


class Mode(StrEnum):
    ROOT = "root"
    ROOTLESS = "rootless"
    BARE = "bare"
    """A control plane alone, as plain processes on the host's loopback."""


@dataclass(frozen=True, kw_only=True)
class ClusterRecord:
    mode: Mode
    port: int
    node_prefix: str
    container_version: str | None
    host_ports: list[tuple[str, int]]
    """Those of the host's loopback that the hub relays."""
    is_swarm: bool = False

    @property
    def isolated(self) -> bool:
        return self.mode is not Mode.BARE

    @property
    def ports(self) -> Ports:
        if self.is_swarm:
            return Ports(api=API_PORT)
        # Sharing the host's network, keep clear of its own etcd or Kubernetes.
        return Ports() if self.isolated else Ports(16443, 12379, 12380, 12381, 11257, 11259)

    def address(self, slot: int) -> str:
        if self.isolated:
            return f"{NODE_RANGE.rpartition('.')[0]}.{slot}"
        # No other cluster has this API port, so none has these addresses.
        return f"127.{self.port >> 8}.{self.port & 255}.{slot}"


class Stage(StrEnum):
    """A node that is not a member yet, or no longer, is reported as stopped, so that the step is taken again."""

    JOINING = "joining"
    MEMBER = "member"
    LEAVING = "leaving"


@dataclass(frozen=True, kw_only=True)
class NodeRecord:
    name: str
    nodegroup: str
    role: str
    slot: int
    number: int
    revision: str
    image: str
    version: str
    stage: Stage = Stage.MEMBER
    certified_at: float | None = None
    inherited_disks: list[str] = field(default_factory=list)
    """The nodes whose volumes it has taken over."""
    settings: dict[str, str] = field(default_factory=dict)
    """The labels that shaped it. It boots with these, whatever its group has now."""

    @property
    def pod_range(self) -> str:
        return f"{POD_RANGE.rsplit('.', 2)[0]}.{self.slot}.0/24"


@dataclass(frozen=True)
class ClusterFolder:
    path: Path

    @property
    def hub_lock(self) -> Path:
        return self.path / "hub.lock"

    @property
    def images(self) -> Path:
        return self.path / "images"

    @property
    def cgroup_record(self) -> Path:
        return self.path / "cgroups.json"

    def node_folder(self, name: str) -> Path:
        return self.path / "nodes" / name

    def node_lock(self, name: str) -> Path:
        return self.node_folder(name) / "node.lock"

    def is_running(self, name: str) -> bool:
        return daemon.holder(self.node_lock(name)) is not None

    def disk(self, name: str) -> Path:
        return self.node_folder(name) / "disk"

    def volumes(self, name: str) -> Path:
        return self.node_folder(name) / f"disk{VOLUMES}"

    def logs(self, name: str) -> Path:
        return self.disk(name) / LOG_FOLDER

    def kept(self, group: NodeGroup) -> Path:
        return self.path / "kept" / group.uuid

    def open_ports(self) -> list[Port] | None:
        """None if the hub has never run, or is of the first release."""
        with suppress(FileNotFoundError, msgspec.DecodeError):
            return msgspec.json.decode((self.path / PORTS_FILE).read_bytes(), type=list[Port])
        return None

    def read(self) -> ClusterRecord | None:
        try:
            fields = json.loads((self.path / "cluster.json").read_text())
        except FileNotFoundError:
            return None
        if fields.pop("format") > FORMAT:
            raise MoorageError(f"{self.path} was written by a newer release of Moorage; use that one")
        return msgspec.convert(fields, ClusterRecord)

    def write(self, record: ClusterRecord) -> None:
        self.path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        write_private(self.path / "cluster.json", json.dumps({"format": FORMAT, **asdict(record)}))

    def nodes(self) -> list[NodeRecord]:
        records = []
        for path in self.path.glob("nodes/*/node.json"):
            with suppress(FileNotFoundError):  # It is being deleted.
                records.append(msgspec.json.decode(path.read_bytes(), type=NodeRecord))
        return sorted(records, key=lambda record: (record.role != MASTER_ROLE, record.nodegroup, record.number))

    def nodes_of(self, group: NodeGroup) -> list[NodeRecord]:
        return [node for node in self.nodes() if node.nodegroup == group.name]

    def node(self, name: str) -> NodeRecord:
        return next(node for node in self.nodes() if node.name == name)

    def add_node(
        self, prefix: str, group: NodeGroup, version: str, stage: Stage, settings: dict[str, str]
    ) -> NodeRecord:
        """A name is never used twice: a volume that was tied to it would find an empty disk."""
        stem = f"{prefix}-{host_label(group.name.removeprefix('default-'), 20)}"
        counter = self.path / "numbers.json"
        numbers = json.loads(counter.read_text()) if counter.exists() else {}
        number, last_slot = numbers.get(stem, 0), numbers.get("", 0)
        # Addresses go round, since neighbours remember the last owner of one for a while.
        free = sorted(set(SLOTS) - {node.slot for node in self.nodes()}, key=lambda slot: (slot <= last_slot, slot))
        if not free:
            raise MoorageError(f"A local cluster has at most {len(SLOTS)} nodes; remove some before adding others")
        record = NodeRecord(
            name=f"{stem}-{number}",
            nodegroup=group.name,
            role=group.role,
            slot=free[0],
            number=number,
            revision=group.revision,
            image=group.image_id,
            version=version,
            stage=stage,
            settings=settings,
        )
        write_private(counter, json.dumps(numbers | {stem: number + 1, "": record.slot}))
        self.write_node(record)
        return record

    def write_node(self, record: NodeRecord) -> None:
        write_private(self.node_folder(record.name) / "node.json", json.dumps(asdict(record)))
