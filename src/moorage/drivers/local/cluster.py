"""A local cluster, as the engines of `moorage.nodes` see it. Each node is called through its own sockets."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from moorage.drivers.local import addons, egress, layout, processes
from moorage.drivers.local.layout import ClusterFolder, ClusterRecord, NodeRecord, Stage
from moorage.drivers.local.programs import Programs
from moorage.drivers.local.runtime import daemon
from moorage.model.cluster import MASTER_ROLE, NodeGroup
from moorage.model.credentials import Authority
from moorage.nodes import Engine, Infrastructure, Kubernetes, Node, NodeFacts, NodeOptions, NotReadyError, Ports, Swarm
from moorage.nodes.kubernetes.etcd_pod import ETCD_SOCKET
from moorage.nodes.swarm.docker import Docker
from moorage.nodes.swarm.engine import SOCKET
from moorage.pki import certificates


@dataclass(frozen=True, kw_only=True)
class LocalCluster(Infrastructure):
    folder: ClusterFolder
    record: ClusterRecord
    programs_for: Callable[[str], Programs]
    """By an image's name. It fetches those that are missing."""
    program_folders: Sequence[str]
    """Where the programs of add-ons may turn up later."""
    has_egress: bool

    @property
    def engine(self) -> Engine:
        return Swarm() if self.record.is_swarm else Kubernetes()

    @property
    def ports(self) -> Ports:
        return self.record.ports

    def node(self, record: NodeRecord) -> Node:
        address = self.record.address(record.slot)
        return Node(name=record.name, address=address, external_address=address, booted=record.stage is Stage.MEMBER)

    def nodes(self, group: NodeGroup) -> Sequence[Node]:
        return [self.node(record) for record in self.folder.nodes_of(group) if record.stage is not Stage.LEAVING]

    def node_options(self, group: NodeGroup) -> NodeOptions:
        return egress.node_options(self.target.template_of(group))

    def shaping_labels(self, group: NodeGroup, node: Node) -> Mapping[str, str]:
        return {} if self.record.is_swarm else self.folder.node(node.name).settings

    def facts(self, group: NodeGroup, node: Node) -> NodeFacts:
        isolated, facts = self.record.isolated, super().facts(group, node)
        return replace(
            facts,
            settings=egress.from_inside(facts.settings),
            systemd=False,
            api_host=layout.HUB_ADDRESS if isolated else self.api_host,
            api_port=self.ports.api if isolated else self.api_port,
            root="" if isolated else str(self.folder.disk(node.name)),
        )

    def backends(self, joined: NodeRecord | None = None) -> processes.Backends:
        """For the hub. It asks an API server whether it is ready, but a manager only whether it listens."""
        stages = (Stage.MEMBER,) if self.record.is_swarm else (Stage.MEMBER, Stage.JOINING)
        masters = [
            self.record.address(node.slot)
            for node in self.folder.nodes()
            if node.role == MASTER_ROLE and (node.stage in stages or (joined and node.name == joined.name))
        ]
        keys, credential = self.target.keys, None
        if self.record.isolated and not self.record.is_swarm:
            ca, lifetime = keys.authorities[Authority.KUBERNETES], 2 * self.target.certificate_lifetime
            pair = certificates.issue(ca, addons.HUB_USER, lifetime=lifetime)
            credential = pair.certificate + pair.key
        host_ports = sorted({*egress.host_ports(self.target), *self.record.host_ports})
        return processes.Backends(masters, keys.trusted[Authority.KUBERNETES], credential, host_ports)

    def docker(self, node: Node) -> Docker:
        init = daemon.holder(self.folder.node_lock(node.name))
        return Docker(socket=f"/proc/{init}/root{SOCKET}" if init else None)

    def etcdctl(self, master: Node, *arguments: str, seconds: int = 5) -> str:
        if not self.folder.is_running(master.name):
            raise NotReadyError("it is not running")
        program = self.programs_for(self.folder.node(master.name).image)["etcdctl"]
        options = (f"--endpoints=unix://{ETCD_SOCKET}", f"--command-timeout={seconds}s")
        return processes.run_program(
            program, *options, *arguments, seconds=seconds + 60, cwd=self.folder.disk(master.name)
        )

    def save_etcd(self, master: Node, path: Path) -> None:
        self.etcdctl(master, "snapshot", "save", str(path), seconds=600)
