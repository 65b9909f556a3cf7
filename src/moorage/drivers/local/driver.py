"""The driver contract, met with processes on this machine. docs/local-driver.md has the whole picture."""

import threading
from collections.abc import Mapping, Sequence
from datetime import UTC, datetime
from functools import cache, partial
from pathlib import Path
from typing import Any

from moorage.drivers.contract import Capability, Driver, DriverContext, Finding, Target
from moorage.drivers.kubernetes.description import POD_RANGE, SERVICE_RANGE
from moorage.drivers.local import (
    addons,
    capacity,
    container_runtime,
    doctor,
    layout,
    machines,
    node_spec,
    nodes,
    offer,
    privileges,
    processes,
    programs,
    ways_out,
)
from moorage.drivers.local.etcd import Membership
from moorage.drivers.local.layout import ClusterFolder, ClusterRecord, Mode
from moorage.drivers.local.runtime import daemon
from moorage.drivers.local.runtime.cgroups import Cgroup
from moorage.model import roster, versions
from moorage.model.cluster import MASTER_ROLE, Cluster, NodeGroup
from moorage.model.errors import InvalidError, MoorageError
from moorage.model.identity import Caller
from moorage.model.observation import Observation
from moorage.model.template import ClusterType, Image, TemplateSpec
from moorage.tools.catalog import KUBERNETES_VERSIONS

_KEPT_SNAPSHOTS = 3


class LocalDriver(Driver):
    provides = (ClusterType("vm", offer.OS, "kubernetes"),)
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

    def describe_image(self, image_id: str, labels: Mapping[str, str], caller: Caller) -> Image:
        return Image(offer.OS, f"v{KUBERNETES_VERSIONS[offer.kubernetes_of(image_id)]}")

    def check_template(self, template: TemplateSpec, caller: Caller) -> None:
        offer.check_template(template)

    def check_cluster(self, target: Target, caller: Caller) -> None:
        cluster, template = target.cluster, target.template
        for group in cluster.nodegroups:
            offer.check_group(group)
        offer.check_networks(cluster.fixed_network, subnet=cluster.fixed_subnet)
        offer.check_labels(cluster.labels, template.image_id)
        if (total := cluster.master_count + cluster.node_count) > len(layout.SLOTS):
            raise InvalidError(f"A local cluster has at most {len(layout.SLOTS)} nodes, not {total}")
        folder = self._folder(cluster)
        record = folder.read()
        for image in {group.image_id for group in cluster.nodegroups}:
            self._check_programs(record.mode if record else self._mode_for(cluster), offer.kubernetes_of(image))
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
        capacity.check_memory(masters, workers)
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
            return Observation(exists=folder.path.exists())
        hub_runs = daemon.holder(folder.hub_lock) is not None
        found, without_dns = machines.observe(folder, record, hub_runs=hub_runs)
        masters = roster.members_of(cluster.masters, found)
        return Observation(
            exists=True,
            infrastructure_ready=hub_runs,
            machines=tuple(found),
            waiting_for=without_dns and f"DNS to answer on {without_dns}",
            api_address=f"https://127.0.0.1:{record.port}",
            stack_id=f"moorage-{cluster.uuid}",
            coe_version=versions.oldest(machine.version for machine in masters),
            container_version=record.container_version,
            addon_replicas=addons.replicas(len(masters)),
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
        nodes.ensure(self._site(target), group)

    def delete_machine(self, target: Target, group: NodeGroup, name: str) -> None:
        nodes.remove(self._site(target), group, name)

    def addons(self, target: Target) -> Sequence[Mapping[str, Any]]:
        record = self._folder(target.cluster).read()
        if not (record and record.isolated):
            return ()
        forward = bool(ways_out.nameservers(target.template, egress=self._egress))
        return addons.objects(masters=target.cluster.master_count, forward_dns=forward)

    def load_image(self, target: Target, archive: Path) -> None:
        folder = self._folder(target.cluster)
        record = folder.read()
        if not (record and record.isolated):
            raise MoorageError("This cluster has no nodes to load images on")
        ctr = self._programs(target, record.mode, target.cluster.masters.image_id)["ctr"]
        for node in folder.nodes():
            target.progress(f"Loading on {node.name}", 0, 0)
            init = daemon.holder(folder.node_lock(node.name))
            if init is None:
                raise MoorageError(f"{node.name} is not running; load the archive again once it is")
            snapshotter = container_runtime.snapshotter_for(folder.path)
            container_runtime.import_archive(ctr, node.name, init, snapshotter, archive)
        container_runtime.keep(archive, folder.path / "images")

    def snapshot(self, target: Target) -> str:
        folder = self._folder(target.cluster).path / "snapshots"
        folder.mkdir(mode=0o700, exist_ok=True)
        path = folder / f"etcd-{datetime.now(UTC):%Y%m%dT%H%M%SZ}.db"
        Membership(self._site(target)).snapshot(path)
        for old in sorted(folder.iterdir())[:-_KEPT_SNAPSHOTS]:
            old.unlink()
        return str(path)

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

    def _check_programs(self, mode: Mode, minor: str) -> None:
        toolbox, names = self.context.toolbox, programs.needed(mode, egress=self._egress)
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
        mode = self._mode_for(target.cluster)
        found = self._programs(target, mode, target.template.image_id)
        if "busybox" in found:
            programs.check_static(found["busybox"])
        container_version = programs.version(found["containerd"]) if "containerd" in found else None
        with self._choosing_port:
            record = ClusterRecord(
                mode=mode,
                port=capacity.choose_port(target.template.apiserver_port, self._reserved_ports()),
                node_prefix=layout.host_label(target.cluster.name, 36),
                host_ports=ways_out.host_ports(target.template),
                container_version=container_version,
            )
            self._folder(target.cluster).write(record)
        return record

    def _mode_for(self, cluster: Cluster) -> Mode:
        rights = self._privileges()
        if rights.missing and cluster.node_count:
            raise InvalidError(doctor.explain_missing(rights))
        return rights.mode

    def _privileges(self) -> privileges.Privileges:
        # A lack is looked into again each time, since the user may have mended it.
        if self._known_privileges is None or self._known_privileges.missing:
            self._known_privileges = privileges.detect(self.context.options["cgroup_parent"])
        return self._known_privileges

    def _programs(self, target: Target, mode: Mode, image: str) -> programs.Programs:
        minor = offer.kubernetes_of(image)
        return self.context.toolbox.fetch(programs.needed(mode, egress=self._egress), minor, target.progress)

    def _reserved_ports(self) -> set[int]:
        return {record.port for path in self.context.folder.glob("*") if (record := ClusterFolder(path).read())}

    def _folder(self, cluster: Cluster) -> ClusterFolder:
        return ClusterFolder(self.context.folder / cluster.uuid)
