"""Renders the shared description of a node into the spec that `runtime.node` boots."""

import hashlib
import shlex
import sys
from collections.abc import Mapping
from dataclasses import asdict
from pathlib import Path

from moorage.drivers.local import capacity, catalog, egress, exposure, layout, processes
from moorage.drivers.local.cluster import LocalCluster
from moorage.drivers.local.layout import Mode, NodeRecord
from moorage.drivers.local.programs import Programs, libraries
from moorage.drivers.local.runtime.daemon import Spec
from moorage.model.cluster import MASTER_ROLE, NodeGroup
from moorage.nodes import Description
from moorage.nodes.description import PROGRAMS_FOLDER


def render(
    cluster: LocalCluster, record: NodeRecord, group: NodeGroup, node: Description, links: Mapping[str, str]
) -> Spec:
    """`links` are those that the node needs beyond one for each program."""
    flavor = capacity.within_host(catalog.flavor(group.flavor_id))
    programs = cluster.programs_for(record.image)
    links = {**{f"{node.programs_folder}/{name}": str(item.path.resolve()) for name, item in programs.items()}, **links}
    if cluster.record.isolated:
        template, relays = cluster.target.template_of(group), cluster.folder.open_ports() is not None
        _add_system_files(node, egress.nameservers(template, egress=cluster.has_egress, hub_relays=relays))
        links[f"{node.programs_folder}/iptables"] = "xtables-nft-multi"
    mounts = exposure.mounts(record.settings)
    if any(mount.read_only for mount in mounts):
        runc = shlex.quote(links.pop(f"{PROGRAMS_FOLDER}/runc"))
        guard = shlex.join(["env", f"PYTHONPATH={processes.PACKAGE.parent}", *processes.command("read_only")])
        script = f'case " $* " in *" create "*) {guard} "$@" || exit;; esac\nexec {runc} "$@"\n'
        node.file(f"{PROGRAMS_FOLDER}/runc", f"#!/bin/sh\n{script}")
    env = processes.environment(libraries(programs))
    env["PATH"] = f"{node.programs_folder}:{env['PATH']}"
    return {
        "name": record.name,
        "folder": str(cluster.folder.node_folder(record.name)),
        "cgroup_record": str(cluster.folder.cgroup_record),
        "isolated": cluster.record.isolated,
        "rootless": cluster.record.mode is Mode.ROOTLESS,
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
        "shared_folders": [*_shared_folders(programs), *cluster.program_folders],
        "mounts": mounts,
        "secrets_folder": node.secrets_folder,
        "links": links,
        "files": node.files,
        "processes": [asdict(process) | {"env": {**env, **process.env}} for process in node.processes],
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
