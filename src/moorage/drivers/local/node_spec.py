"""Renders the shared description of a node into the spec that `runtime.node` boots."""

import hashlib
import sys
from collections.abc import Callable
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from moorage.drivers.contract import Target
from moorage.drivers.kubernetes import control_plane, node_agents
from moorage.drivers.kubernetes.description import Description, NodeFacts, Process
from moorage.drivers.local import addons, capacity, container_runtime, layout, offer, processes, ways_out
from moorage.drivers.local.layout import ClusterFolder, ClusterRecord, Mode, NodeRecord, Stage
from moorage.drivers.local.offer import Flavor
from moorage.drivers.local.programs import Programs, libraries
from moorage.drivers.local.runtime.daemon import Spec
from moorage.model.cluster import MASTER_ROLE, NodeGroup
from moorage.model.credentials import Authority
from moorage.model.node_settings import DISK_LABEL_PREFIX
from moorage.model.template import Template
from moorage.tools.catalog import CNI_PLUGINS

# Kept from pods, so that a full node evicts a pod before the kernel kills the kubelet.
_MASTER_RESERVE, _WORKER_RESERVE = "768Mi", "192Mi"


@dataclass(frozen=True, kw_only=True)
class Site:
    """What all of a cluster's nodes share."""

    target: Target
    folder: ClusterFolder
    record: ClusterRecord
    programs_for: Callable[[str], Programs]
    """By an image's name. It fetches those that are missing."""
    egress: bool

    def masters(self) -> dict[str, str]:
        """The address of each, by its name."""
        nodes = [node for node in self.folder.nodes() if node.role == MASTER_ROLE and node.stage is not Stage.LEAVING]
        return {node.name: self.record.address(node.slot) for node in nodes}

    def balanced(self) -> processes.Balanced:
        return processes.Balanced(list(self.masters().values()), self.target.keys.trusted[Authority.KUBERNETES])


def render(site: Site, record: NodeRecord, group: NodeGroup) -> Spec:
    cluster, flavor = site.record, capacity.within_host(offer.flavor(group.flavor_id))
    programs, template = site.programs_for(record.image), site.target.template_of(group)
    node = Description(
        NodeFacts(
            cluster_id=site.target.cluster.uuid,
            name=record.name,
            address=cluster.address(record.slot),
            nodegroup=record.nodegroup,
            role=record.role,
            masters=site.masters(),
            joins_etcd=record.stage is Stage.JOINING,
            unconfigured=bool(group.node_labels or group.node_taints),
            api_host=layout.HUB_ADDRESS if cluster.isolated else "127.0.0.1",
            api_port=cluster.ports.api if cluster.isolated else cluster.port,
            keys=site.target.keys_of(group),
            certificate_lifetime=site.target.certificate_lifetime,
            labels={DISK_LABEL_PREFIX + record.name: ""},
            ports=cluster.ports,
            root="" if cluster.isolated else str(site.folder.node_folder(record.name) / "disk"),
        )
    )
    links = {f"{node.programs_folder}/{name}": str(program.path.resolve()) for name, program in programs.items()}
    if record.role == MASTER_ROLE:
        control_plane.add_control_plane(node)
    if cluster.isolated:
        _add_node_programs(node, site, record, flavor, template)
        _add_system_files(node, ways_out.nameservers(template, egress=site.egress))
        links |= {f"/opt/cni/bin/{name}": f"{node.programs_folder}/{name}" for name in CNI_PLUGINS}
        links[f"{node.programs_folder}/iptables"] = "xtables-nft-multi"
    shared_env = processes.environment(libraries(programs))
    shared_env["PATH"] = f"{node.programs_folder}:{shared_env['PATH']}"
    return {
        "name": record.name,
        "folder": str(site.folder.node_folder(record.name)),
        "cgroup_record": str(site.folder.cgroup_record),
        "isolated": cluster.isolated,
        "rootless": cluster.mode is Mode.ROOTLESS,
        "cpus": flavor.cpus,
        "memory": flavor.memory,
        # Busy workers must not starve the control plane.
        "cpu_weight": 8 if record.role == MASTER_ROLE else 1,
        "slot": record.slot,
        "address": node.facts.address,
        "hub_address": layout.HUB_ADDRESS,
        "node_range": layout.NODE_RANGE,
        "pod_range": record.pod_range,
        "programs": {name: str(program.path) for name, program in programs.items()},
        "shared_folders": _shared_folders(programs),
        "secrets_folder": node.secrets_folder,
        "links": links,
        "files": node.files,
        "processes": [asdict(process) | {"env": {**shared_env, **process.env}} for process in node.processes],
    }


def _add_node_programs(node: Description, site: Site, record: NodeRecord, flavor: Flavor, template: Template) -> None:
    mode = site.record.mode
    snapshotter = container_runtime.snapshotter_for(site.folder.path)
    container_runtime.add_containerd(node, record, template, mode, snapshotter)
    node_agents.add_kubelet(node, _kubelet_settings(record, flavor, mode), after=(container_runtime.READY,))
    # Its defaults would tune the host's connection tracking, and ask for a capability that we may lack.
    conntrack = {"maxPerCore": 0, "min": 0, "tcpEstablishedTimeout": "0s", "tcpCloseWaitTimeout": "0s"}
    node_agents.add_proxy(node, {"conntrack": conntrack, "oomScoreAdj": 0}, after=("kubelet",))
    server = f"{node.facts.api_host}:{node.facts.api_port}"
    credential = node.certificate("volumes", addons.VOLUMES_USER)
    argv = (*processes.command("volumes"), record.name, DISK_LABEL_PREFIX, server, node.authority(), *credential)
    node.processes.append(Process(name="volumes", argv=argv, after=("kubelet",)))


def _kubelet_settings(record: NodeRecord, flavor: Flavor, mode: Mode) -> dict[str, Any]:
    memory = _MASTER_RESERVE if record.role == MASTER_ROLE else _WORKER_RESERVE
    return {
        "cgroupDriver": "cgroupfs",
        "failSwapOn": False,
        "oomScoreAdj": 0,
        "makeIPTablesUtilChains": False,
        # Never let it write the host's kernel settings.
        "protectKernelDefaults": mode is Mode.ROOT,
        "featureGates": {"KubeletInUserNamespace": mode is Mode.ROOTLESS},
        # The disk is the host's: its fullness is no reason to drop images that cannot be pulled again.
        "imageGCHighThresholdPercent": 100,
        "evictionHard": {"memory.available": "100Mi"},
        # The kubelet counts all the host's processors.
        "systemReserved": {"cpu": str(capacity.host_cpus() - flavor.cpus), "memory": memory},
    }


def _add_system_files(node: Description, nameservers: list[str]) -> None:
    facts = node.facts
    node.file("/etc/resolv.conf", "".join(f"nameserver {server}\n" for server in nameservers))
    node.file("/etc/hosts", f"127.0.0.1 localhost\n::1 localhost\n{facts.address} {facts.name}\n")
    node.file("/etc/hostname", f"{facts.name}\n")
    node.file("/etc/machine-id", hashlib.sha256(f"{facts.cluster_id}/{facts.name}".encode()).hexdigest()[:32] + "\n")
    node.file("/etc/nsswitch.conf", "hosts: files dns\n")
    node.file("/etc/passwd", "root:x:0:0::/:/bin/sh\n")
    node.file("/etc/group", "root:x:0:\n")


def _shared_folders(programs: Programs) -> list[str]:
    folders = {processes.PACKAGE, Path(sys.base_prefix).resolve(), processes.PYTHON.parent}
    for program in programs.values():
        if program.bundle_folder:
            folders.add(program.bundle_folder.parent)
        else:
            home = program.path.resolve().parent
            folders |= {home, home.parent / "lib"}
    return sorted(map(str, folders))
