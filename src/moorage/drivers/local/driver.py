"""The driver contract, met with processes on this machine. docs/local-driver.md has the whole picture."""

import threading
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cache, partial
from pathlib import Path
from typing import Any

from moorage.drivers.contract import Capability, Driver, DriverContext, Finding, Target
from moorage.drivers.kubernetes.description import POD_RANGE, SERVICE_RANGE
from moorage.drivers.local import (
    capacity,
    container_runtime,
    doctor,
    layout,
    node_spec,
    nodes,
    offer,
    privileges,
    processes,
    programs,
    ways_out,
)
from moorage.drivers.local.kubernetes import Kubernetes
from moorage.drivers.local.layout import ClusterFolder, ClusterRecord, Mode
from moorage.drivers.local.orchestrator import Orchestrator
from moorage.drivers.local.runtime import daemon
from moorage.drivers.local.runtime.cgroups import Cgroup
from moorage.drivers.local.swarm import Swarm
from moorage.drivers.swarm.description import COES as SWARM_COES
from moorage.model.cluster import MASTER_ROLE, Cluster, NodeGroup
from moorage.model.errors import InvalidError, MoorageError
from moorage.model.identity import Caller
from moorage.model.node_settings import host_label
from moorage.model.observation import Observation
from moorage.model.template import ClusterType, Image, TemplateSpec

_ORCHESTRATORS: dict[str, Orchestrator] = {"kubernetes": Kubernetes(), **dict.fromkeys(SWARM_COES, Swarm())}


class LocalDriver(Driver):
    provides = tuple(ClusterType("vm", offer.OS, coe) for coe in _ORCHESTRATORS)
    capabilities = frozenset(Capability) - {Capability.CONTROLLERS}
    observe_every_seconds = 0.1

    def __init__(self, context: DriverContext) -> None:
        super().__init__(context)
        self._egress: bool = context.options["egress"]
        self._choosing_port = threading.Lock()
        self._known_privileges: privileges.Privileges | None = None

    @property
    def admins_only(self) -> bool:
        return not self.context.options["allow_non_admins"]

    def builtin_templates(self) -> Sequence[TemplateSpec]:
        return offer.builtin_templates()

    def diagnose(self) -> Sequence[Finding]:
        return list(doctor.findings(self._privileges(), self.context.toolbox, self.context.folder, egress=self._egress))

    def describe_image(self, image_id: str, coe: str, labels: Mapping[str, str], caller: Caller) -> Image:
        return offer.image(image_id)

    def check_template(self, template: TemplateSpec, caller: Caller) -> None:
        offer.check_template(template)

    def check_cluster(self, target: Target, caller: Caller) -> None:
        cluster, template, orchestrator = target.cluster, target.template, _orchestrator(target)
        for group in cluster.nodegroups:
            offer.check_group(group, template.coe)
        offer.check_networks(cluster.fixed_network, subnet=cluster.fixed_subnet)
        offer.check_labels(cluster.labels, template.image_id)
        if (total := cluster.master_count + cluster.node_count) > len(layout.SLOTS):
            raise InvalidError(f"A local cluster has at most {len(layout.SLOTS)} nodes, not {total}")
        folder = self._folder(cluster)
        record = folder.read()
        mode = record.mode if record else orchestrator.mode_for(cluster, self._privileges())
        for image in {group.image_id for group in cluster.nodegroups}:
            self._check_programs(orchestrator.programs(mode, egress=self._egress), offer.kubernetes_of(image))
        for group in cluster.nodegroups if record else ():
            for host, port in set(ways_out.host_ports(target.template_of(group))) - set(
                record.host_ports if record else ()
            ):
                raise InvalidError(f"Only a new cluster can be given a way to this host's {host}:{port}")
        if record and cluster.node_count and not record.isolated:
            raise InvalidError(
                f"The cluster {cluster.name} is a control plane alone, made without the privilege that nodes need"
            )
        roles = [node.role for node in folder.nodes()]
        masters = max(0, cluster.master_count - roles.count(MASTER_ROLE))
        workers = max(0, cluster.node_count - (len(roles) - roles.count(MASTER_ROLE)))
        capacity.check_memory(masters * orchestrator.master_memory + workers * capacity.WORKER_MEMORY)
        capacity.check_disk(
            self.context.folder, masters * capacity.MASTER_DISK + workers * capacity.WORKER_DISK, "these nodes"
        )
        if record is None:
            capacity.choose_port(template.apiserver_port, self._reserved_ports())

    def observe(self, target: Target) -> Observation:
        cluster = target.cluster
        folder = self._folder(cluster)
        record = folder.read()
        if record is None:
            return Observation(exists=folder.path.exists(), has_kubernetes=target.template.coe not in SWARM_COES)
        hub_runs = daemon.holder(folder.hub_lock) is not None
        return replace(
            _orchestrator(target).observe(cluster, folder, record, hub_runs=hub_runs),
            infrastructure_ready=hub_runs,
            stack_id=f"moorage-{cluster.uuid}",
            container_version=record.container_version,
        )

    def ensure_infrastructure(self, target: Target) -> None:
        folder = self._folder(target.cluster)
        record = folder.read() or self._first_record(target)
        if daemon.holder(folder.hub_lock):
            return
        found = self._programs(target, record.mode, target.cluster.masters.image_id)
        name = f"moorage-{target.cluster.uuid}"
        rights = self._privileges()
        if not record.isolated:
            # The new hub must be told of its API servers, which happens as they start.
            for node in folder.nodes():
                processes.stop(folder.node_lock(node.name))
        elif rights.mode is not record.mode:
            lack = "; ".join(rights.missing) or "the user that made it"
            raise MoorageError(f"This cluster ran as {record.mode}, which now lacks {lack}")
        parent = rights.cgroup_parent
        spec = {
            "folder": str(folder.path),
            "port": record.port,
            "api_port": record.ports.api,
            "keep_to_one": record.is_swarm,
            "isolated": record.isolated,
            "rootless": record.mode is Mode.ROOTLESS,
            "cgroup": {key: str(path) for key, path in parent.child(name).folders.items()} if parent else None,
            "address": layout.HUB_ADDRESS,
            "host_alias": layout.HOST_ALIAS,
            "node_range": layout.NODE_RANGE,
            "private_ranges": [POD_RANGE, SERVICE_RANGE],
            "egress": self._egress,
            "host_ports": record.host_ports,
            "programs": {name: str(program.path) for name, program in found.items()},
        }
        prefix = privileges.scope_command(name) if record.isolated and not parent else ()
        if error := processes.run("hub", spec, libraries=programs.libraries(found), prefix=prefix):
            raise MoorageError(f"Could not start the cluster's network: {error}")

    def ensure_nodegroup(self, target: Target, group: NodeGroup) -> None:
        _orchestrator(target).ensure(self._site(target), group)

    def delete_machine(self, target: Target, group: NodeGroup, name: str) -> None:
        _orchestrator(target).remove(self._site(target), group, name)

    def addons(self, target: Target) -> Sequence[Mapping[str, Any]]:
        return _orchestrator(target).addons(self._site(target)) if self._folder(target.cluster).read() else ()

    def load_image(self, target: Target, archive: Path) -> None:
        folder = self._folder(target.cluster)
        record = folder.read()
        if not (record and record.isolated):
            raise MoorageError("This cluster has no nodes to load images on")
        site = self._site(target)
        for node in folder.nodes():
            target.progress(f"Loading on {node.name}", 0, 0)
            init = daemon.holder(folder.node_lock(node.name))
            if init is None:
                raise MoorageError(f"{node.name} is not running; load the archive again once it is")
            _orchestrator(target).load_image(site, node.name, init, archive)
        container_runtime.keep(archive, folder.path / "images")

    def snapshot(self, target: Target) -> str:
        return _orchestrator(target).snapshot(self._site(target))

    def hand_over(self, target: Target, name: str, heir: str) -> None:
        site = self._site(target)
        nodes.hand_over(site.folder, site.record.mode, name, heir)

    def delete_nodegroup(self, target: Target, group: NodeGroup) -> None:
        folder = self._folder(target.cluster)
        if record := folder.read():
            nodes.destroy(folder, record.mode, [node for node in folder.nodes() if node.nodegroup == group.name])

    def delete_infrastructure(self, target: Target) -> None:
        folder = self._folder(target.cluster)
        for group in target.cluster.nodegroups:
            self.delete_nodegroup(target, group)
        processes.stop(folder.hub_lock)
        Cgroup.load(folder.cgroup_record).destroy()
        processes.remove_folder(folder.path, Mode.BARE)

    def _check_programs(self, names: Sequence[str], minor: str) -> None:
        toolbox = self.context.toolbox
        for name in names:
            if obstacle := toolbox.obstacle(name, minor):
                raise InvalidError(obstacle)
        if not all(toolbox.find(name, minor) for name in names):
            capacity.check_disk(toolbox.cache, capacity.DOWNLOAD_DISK, "the programs to fetch")

    def _site(self, target: Target) -> node_spec.Site:
        folder = self._folder(target.cluster)
        record = folder.read()
        assert record, "the infrastructure comes first"
        found = cache(partial(self._programs, target, record.mode))
        return node_spec.Site(target=target, folder=folder, record=record, programs_for=found, egress=self._egress)

    def _first_record(self, target: Target) -> ClusterRecord:
        mode = _orchestrator(target).mode_for(target.cluster, self._privileges())
        found = self._programs(target, mode, target.template.image_id)
        if "busybox" in found:
            programs.check_static(found["busybox"])
        container_version = _orchestrator(target).container_version(found)
        with self._choosing_port:
            record = ClusterRecord(
                mode=mode,
                port=capacity.choose_port(target.template.apiserver_port, self._reserved_ports()),
                node_prefix=host_label(target.cluster.name, 36),
                host_ports=ways_out.host_ports(target.template),
                container_version=container_version,
                is_swarm=target.template.coe in SWARM_COES,
            )
            self._folder(target.cluster).write(record)
        return record

    def _privileges(self) -> privileges.Privileges:
        # A lack is looked into again each time, since the user may have mended it.
        if self._known_privileges is None or self._known_privileges.missing:
            self._known_privileges = privileges.detect(self.context.options["cgroup_parent"])
        return self._known_privileges

    def _programs(self, target: Target, mode: Mode, image: str) -> programs.Programs:
        names = _orchestrator(target).programs(mode, egress=self._egress)
        return self.context.toolbox.fetch(names, offer.kubernetes_of(image), target.progress)

    def _reserved_ports(self) -> set[int]:
        return {record.port for path in self.context.folder.glob("*") if (record := ClusterFolder(path).read())}

    def _folder(self, cluster: Cluster) -> ClusterFolder:
        return ClusterFolder(self.context.folder / cluster.uuid)


def _orchestrator(target: Target) -> Orchestrator:
    return _ORCHESTRATORS[target.template.coe]
