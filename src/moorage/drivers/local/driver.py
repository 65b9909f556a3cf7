"""The driver contract, met with processes on this machine. docs/reference/local-driver.md has the whole picture."""

import threading
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from functools import cache, partial
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from moorage.drivers.contract import AUTOSCALING_LABELS, Capability, Driver, DriverContext, Finding, NodeSize, Target
from moorage.drivers.local import (
    addons,
    capacity,
    catalog,
    checks,
    doctor,
    egress,
    exposure,
    images,
    kubernetes_node,
    layout,
    lifecycle,
    machines,
    privileges,
    processes,
    programs,
    restoring,
)
from moorage.drivers.local.cluster import LocalCluster
from moorage.drivers.local.layout import ClusterFolder, ClusterRecord, Mode
from moorage.drivers.local.runtime import daemon
from moorage.drivers.local.settings import LocalSettings
from moorage.model import shaping, versions
from moorage.model.cluster import Cluster, NodeGroup
from moorage.model.errors import InvalidError, MoorageError
from moorage.model.identity import Caller
from moorage.model.node_settings import host_label
from moorage.model.observation import Observation
from moorage.model.template import ClusterType, Image, TemplateSpec
from moorage.nodes.description import POD_RANGE, SERVICE_RANGE
from moorage.nodes.kubernetes import autoscaler
from moorage.nodes.swarm.engine import COES as SWARM_COES


class LocalDriver(Driver):
    provides = tuple(ClusterType("vm", catalog.OS, coe) for coe in ("kubernetes", *SWARM_COES))
    capabilities = frozenset(Capability) - {
        Capability.CONTROLLERS,
        Capability.SNAPSHOT,
        Capability.STOP_DELETES_MASTERS,
    }
    settings_model = LocalSettings
    observe_every_seconds = 0.1

    def __init__(self, context: DriverContext) -> None:
        super().__init__(context)
        self._settings = context.settings_as(LocalSettings)
        self._binaries = context.toolbox
        self._choosing_port = threading.Lock()
        self._known_privileges: privileges.Privileges | None = None

    @property
    def admins_only(self) -> bool:
        return not self._settings.allow_non_admins

    def builtin_templates(self) -> Sequence[TemplateSpec]:
        return catalog.builtin_templates()

    def diagnose(self) -> Sequence[Finding]:
        return [*doctor.findings(self._privileges(), self._binaries, self.context.folder, egress=self._settings.egress)]

    def describe_image(self, image_id: str, coe: str, labels: Mapping[str, str], caller: Caller) -> Image:
        return catalog.image(image_id)

    def check_template(self, template: TemplateSpec, caller: Caller) -> None:
        catalog.check_template(template)

    def check_cluster(self, target: Target, caller: Caller) -> None:
        cluster, template, is_swarm = target.cluster, target.template, _is_swarm(target)
        checks.check_spec(target)
        folder = self._folder(cluster)
        record = folder.read()
        mode = record.mode if record else self._mode_for(target)
        names = programs.needed(mode, egress=self._settings.egress, is_swarm=is_swarm)
        for image in {group.image_id for group in cluster.nodegroups}:
            checks.check_programs(self._binaries, names, catalog.kubernetes_of(image))
        self.context.check_node_labels(target)
        checks.check_edge(target, caller, folder, mode)
        if record and cluster.node_count and not record.isolated:
            raise InvalidError(
                f"The cluster {cluster.name} is a control plane alone, made without the privilege that nodes need"
            )
        nodes, masters = folder.nodes(), len(folder.nodes_of(cluster.masters))
        more = (max(0, cluster.master_count - masters), max(0, cluster.node_count - (len(nodes) - masters)))
        capacity.check_nodes(self.context.folder, *more, is_swarm=is_swarm)
        if record is None:
            capacity.choose_port(template.apiserver_port, self._reserved_ports())

    def observe(self, target: Target) -> Observation:
        folder = self._folder(target.cluster)
        if (record := folder.read()) is None:
            return Observation(exists=folder.path.exists(), has_kubernetes=not _is_swarm(target))
        cluster, hub_runs = self._cluster(target, record), daemon.holder(folder.hub_lock) is not None
        found = tuple(machines.observe(cluster, node, hub_runs=hub_runs) for node in folder.nodes())
        masters = target.cluster.masters.name
        without_dns = (item.name for item in found if item.running and machines.lacks_only_dns(folder.logs(item.name)))
        seen = Observation(
            exists=True,
            infrastructure_ready=hub_runs,
            infrastructure_outdated=exposure.ports(target.cluster.labels) != (folder.open_ports() or []),
            optional_addons=addons.wanted(target.cluster.labels, self._binaries, egress=self._settings.egress)
            if record.isolated and not record.is_swarm
            else frozenset(),
            machines=found,
            waiting_for=next((f"DNS to answer on {name}" for name in without_dns), None),
            api_address=cluster.engine.api_address(cluster),
            stack_id=f"moorage-{target.cluster.uuid}",
            coe_version=versions.oldest(item.version for item in found if item.nodegroup == masters),
            container_version=record.container_version,
        )
        return cluster.engine.inspect(cluster, seen)

    def ensure_infrastructure(self, target: Target) -> None:
        folder = self._folder(target.cluster)
        record = folder.read() or self._first_record(target)
        if not daemon.holder(folder.hub_lock):
            self._start_hub(target, folder, record)
        elif (ports := exposure.ports(target.cluster.labels)) != (folder.open_ports() or []):
            processes.open_ports(folder, ports)

    def _start_hub(self, target: Target, folder: ClusterFolder, record: ClusterRecord) -> None:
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
            "egress": self._settings.egress,
            "host_ports": record.host_ports,
            "programs": {name: str(program.path) for name, program in found.items()},
        }
        prefix = privileges.scope_command(name) if record.isolated and not parent else ()
        if error := processes.run("hub", spec, libraries=programs.libraries(found), prefix=prefix):
            raise MoorageError(f"Could not start the cluster's network: {error}")

    def ensure_nodegroup(self, target: Target, group: NodeGroup) -> None:
        lifecycle.ensure(self._cluster(target), group)

    def delete_machine(self, target: Target, group: NodeGroup, name: str) -> None:
        for node in self._folder(target.cluster).nodes_of(group):
            if node.name == name:
                lifecycle.remove(self._cluster(target), group, node)

    def addons(self, target: Target) -> Sequence[Mapping[str, Any]]:
        record = self._folder(target.cluster).read()
        if not (record and record.isolated) or record.is_swarm:
            return ()
        forward = bool(egress.nameservers(target.template, egress=self._settings.egress))
        return addons.objects(masters=target.cluster.master_count, forward_dns=forward)

    def optional_addon(self, target: Target, name: str) -> Sequence[Mapping[str, Any]]:
        return addons.optional(name, self._binaries, target.progress)

    def effective_labels(self, template: TemplateSpec, labels: Mapping[str, str]) -> Collection[str]:
        if template.coe in SWARM_COES:
            return {shaping.PORTS, shaping.MOUNTS}
        optional = addons.labels_that_work(labels, self._binaries, egress=self._settings.egress)
        scaling = AUTOSCALING_LABELS if self._settings.egress or self.program_on_nodes(autoscaler.NAME) else ()
        return {shaping.PORTS, *shaping.LABELS, *optional, *scaling, "kube_tag"}

    def logs(self, target: Target, name: str, lines: int) -> Mapping[str, str]:
        return machines.logs(self._folder(target.cluster), name, lines)

    def load_image(self, target: Target, archive: Path) -> None:
        folder = self._folder(target.cluster)
        record = folder.read()
        if not (record and record.isolated):
            raise MoorageError("This cluster has no nodes to load images on")
        cluster = self._cluster(target, record)
        for node in folder.nodes():
            target.progress(f"Loading on {node.name}", 0, 0)
            images.load(cluster, node, archive)
        images.keep(archive, folder.images)

    def save_etcd(self, target: Target, path: Path) -> None:
        cluster = self._cluster(target)
        cluster.engine.save_etcd(cluster, path)

    def saved_snapshots(self, target: Target) -> Sequence[Path]:
        return sorted(self._folder(target.cluster).path.glob("snapshots/etcd-*.db"))

    def restore(self, target: Target, snapshot: Path, token: str) -> None:
        record = self._folder(target.cluster).read() or self._first_record(target)
        restoring.restore(self._cluster(target, record), snapshot, token)

    def rejoin(self, target: Target, group: NodeGroup, name: str) -> None:
        folder = self._folder(target.cluster)
        lifecycle.halt(folder, [node for node in folder.nodes_of(group) if node.name == name])

    def stop(self, target: Target) -> None:
        lifecycle.stop_cluster(self._folder(target.cluster))

    def node_size(self, target: Target, group: NodeGroup) -> NodeSize:
        return kubernetes_node.size_of(group)

    def route_to_server(self, target: Target, port: int) -> str:
        record = self._cluster(target).record
        record = replace(record, host_ports=sorted({*record.host_ports, ("127.0.0.1", port)}))
        (folder := self._folder(target.cluster)).write(record)
        processes.balance(folder, self._cluster(target, record).backends())
        return layout.HOST_ALIAS

    def program_on_nodes(self, name: str) -> str | None:
        return addons.own_program(name, self._binaries)

    def hand_over(self, target: Target, name: str, heir: str) -> None:
        lifecycle.hand_over(self._cluster(target), name, heir)

    def delete_nodegroup(self, target: Target, group: NodeGroup) -> None:
        folder = self._folder(target.cluster)
        if record := folder.read():
            lifecycle.destroy(folder, record.mode, folder.nodes_of(group))
            processes.remove_folder(folder.kept(group), record.mode)

    def delete_infrastructure(self, target: Target) -> None:
        lifecycle.destroy_cluster(self._folder(target.cluster))

    def _cluster(self, target: Target, record: ClusterRecord | None = None) -> LocalCluster:
        folder = self._folder(target.cluster)
        record = record or folder.read()
        assert record, "the infrastructure comes first"
        return LocalCluster(
            target=target,
            api_host="127.0.0.1",
            api_port=record.port,
            inner_api_host=layout.HUB_ADDRESS,
            balanced=True,
            folder=folder,
            record=record,
            programs_for=cache(partial(self._programs, target, record.mode)),
            program_folders=[str(path.resolve()) for path in self._binaries.folders()],
            has_egress=self._settings.egress,
        )

    def _mode_for(self, target: Target) -> Mode:
        return self._privileges().mode_for(is_swarm=_is_swarm(target), workers=target.cluster.node_count)

    def _first_record(self, target: Target) -> ClusterRecord:
        mode = self._mode_for(target)
        found = self._programs(target, mode, target.template.image_id)
        if "busybox" in found:
            programs.check_static(found["busybox"])
        # A cluster that has lost its folder, and is being restored, keeps its address.
        port = urlsplit(target.cluster.api_address or "").port or target.template.apiserver_port
        with self._choosing_port:
            record = ClusterRecord(
                mode=mode,
                port=capacity.choose_port(port, self._reserved_ports()),
                node_prefix=host_label(target.cluster.name, 36),
                host_ports=egress.host_ports(target),
                container_version=programs.container_version(found),
                is_swarm=_is_swarm(target),
            )
            self._folder(target.cluster).write(record)
        return record

    def _privileges(self) -> privileges.Privileges:
        # What is missing is checked again each time, since the user may have provided it.
        if self._known_privileges is None or self._known_privileges.missing:
            self._known_privileges = privileges.detect(self._settings.cgroup_parent)
        return self._known_privileges

    def _programs(self, target: Target, mode: Mode, image: str) -> programs.Programs:
        names = programs.needed(mode, egress=self._settings.egress, is_swarm=_is_swarm(target))
        return self._binaries.fetch(names, catalog.kubernetes_of(image), target.progress)

    def _reserved_ports(self) -> set[int]:
        return {record.port for path in self.context.folder.glob("*") if (record := ClusterFolder(path).read())}

    def _folder(self, cluster: Cluster) -> ClusterFolder:
        return ClusterFolder(self.context.folder / cluster.uuid)


def _is_swarm(target: Target) -> bool:
    return target.template.coe in SWARM_COES
