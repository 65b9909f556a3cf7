"""Renders the shared description of a node into the spec that `runtime.node` boots."""

import hashlib
import sys
from collections.abc import Callable, Mapping
from dataclasses import asdict, dataclass
from pathlib import Path

from moorage.drivers.contract import Target
from moorage.drivers.kubernetes.description import Description, NodeFacts
from moorage.drivers.local import capacity, layout, offer, processes, ways_out
from moorage.drivers.local.layout import ClusterFolder, ClusterRecord, Mode, NodeRecord, Stage
from moorage.drivers.local.programs import Programs, libraries
from moorage.drivers.local.runtime.daemon import Spec
from moorage.model.cluster import MASTER_ROLE, NodeGroup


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


def facts(site: Site, record: NodeRecord, group: NodeGroup) -> NodeFacts:
    cluster = site.record
    return NodeFacts(
        cluster_id=site.target.cluster.uuid,
        name=record.name,
        address=cluster.address(record.slot),
        nodegroup=record.nodegroup,
        role=record.role,
        masters=site.masters(),
        api_host=layout.HUB_ADDRESS if cluster.isolated else "127.0.0.1",
        api_port=cluster.ports.api if cluster.isolated else cluster.port,
        keys=site.target.keys_of(group),
        certificate_lifetime=site.target.certificate_lifetime,
        ports=cluster.ports,
        root="" if cluster.isolated else str(site.folder.node_folder(record.name) / "disk"),
    )


def render(site: Site, record: NodeRecord, group: NodeGroup, node: Description, links: Mapping[str, str]) -> Spec:
    """`links` are those that the node needs beyond one for each program."""
    cluster, flavor = site.record, capacity.within_host(offer.flavor(group.flavor_id))
    programs = site.programs_for(record.image)
    links = {**{f"{node.programs_folder}/{name}": str(item.path.resolve()) for name, item in programs.items()}, **links}
    if cluster.isolated:
        _add_system_files(node, ways_out.nameservers(site.target.template_of(group), egress=site.egress))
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
        # Busy workers must not starve the control plane, nor a starting master the workers.
        "cpu_weight": 2 if record.role == MASTER_ROLE else 1,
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
