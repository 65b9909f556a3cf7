"""Kubernetes on local nodes."""

import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from moorage.drivers.kubernetes.addons import replicas
from moorage.drivers.local import (
    addons,
    base_images,
    capacity,
    container_runtime,
    doctor,
    kubernetes_node,
    machines,
    offer,
    processes,
    programs,
    ways_out,
)
from moorage.drivers.local.etcd import Membership
from moorage.drivers.local.layout import ClusterFolder, ClusterRecord, Mode, NodeRecord, Stage
from moorage.drivers.local.node_spec import Site
from moorage.drivers.local.nodes import destroy, of_group, set_stage, start
from moorage.drivers.local.orchestrator import Orchestrator
from moorage.drivers.local.privileges import Privileges
from moorage.drivers.local.programs import Programs
from moorage.drivers.local.runtime import daemon
from moorage.drivers.local.runtime.daemon import Spec
from moorage.drivers.local.runtime.init import COMMANDS_FILE
from moorage.model import versions
from moorage.model.cluster import Cluster, NodeGroup
from moorage.model.credentials import Authority
from moorage.model.errors import InvalidError
from moorage.model.observation import Observation
from moorage.reconcile import selection

# A lone master runs these with flags that would be wrong beside another.
_TUNED_FOR_ONE = ("etcd", "kube-controller-manager", "kube-scheduler")
_API_SERVER = "kube-apiserver"
_PATIENCE_SECONDS = 10
_KEPT_SNAPSHOTS = 3


class Kubernetes(Orchestrator):
    master_memory = capacity.MASTER_MEMORY

    def mode_for(self, cluster: Cluster, rights: Privileges) -> Mode:
        if rights.missing and cluster.node_count:
            raise InvalidError(doctor.explain_missing(rights))
        return rights.mode

    def programs(self, mode: Mode, *, egress: bool) -> tuple[str, ...]:
        return programs.needed(mode, egress=egress)

    def container_version(self, found: Programs) -> str | None:
        return programs.version(found["containerd"]) if "containerd" in found else None

    def observe(self, cluster: Cluster, folder: ClusterFolder, record: ClusterRecord, *, hub_runs: bool) -> Observation:
        found, without_dns = machines.observe(folder, record, hub_runs=hub_runs)
        masters = selection.members_of(cluster.masters, found)
        return Observation(
            exists=True,
            machines=tuple(found),
            waiting_for=without_dns and f"DNS to answer on {without_dns}",
            api_address=f"https://127.0.0.1:{record.port}",
            coe_version=versions.oldest(machine.version for machine in masters),
            addon_replicas=replicas(len(masters)),
        )

    def ensure(self, site: Site, group: NodeGroup) -> None:
        folder, prefix = site.folder, site.record.node_prefix
        nodes = of_group(folder, group)
        # The masters that are there when etcd first starts are its founders. Any later one must join.
        must_join = group.is_master and any((folder.node_folder(node.name) / "disk").exists() for node in nodes)
        version = programs.kubernetes_version(site.programs_for(group.image_id), offer.kubernetes_of(group.image_id))
        if not must_join:
            nodes += [folder.add_node(prefix, group, version) for _ in range(len(nodes), group.node_count)]
        _start(site, group, [node for node in nodes if node.stage is Stage.MEMBER])
        for node in nodes:
            if node.stage is Stage.LEAVING:
                self.remove(site, group, node.name)
        for node in nodes:
            if node.stage is Stage.JOINING:
                _join(site, group, node)
        while must_join and len(of_group(folder, group)) < group.node_count:
            _join(site, group, folder.add_node(prefix, group, version, Stage.JOINING))

    def remove(self, site: Site, group: NodeGroup, name: str) -> None:
        for node in of_group(site.folder, group):
            if node.name == name:
                site.folder.write_node(replace(node, stage=Stage.LEAVING))
                if group.is_master:
                    _retire(site, node)
                destroy(site.folder, site.record.mode, [node])

    def load_image(self, site: Site, node: str, init_pid: int, archive: Path) -> None:
        ctr = site.programs_for(site.target.cluster.masters.image_id)["ctr"]
        snapshotter = container_runtime.snapshotter_for(site.folder.path)
        container_runtime.import_archive(ctr, node, init_pid, snapshotter, archive)

    def snapshot(self, site: Site) -> str:
        folder = site.folder.path / "snapshots"
        folder.mkdir(mode=0o700, exist_ok=True)
        path = folder / f"etcd-{datetime.now(UTC):%Y%m%dT%H%M%SZ}.db"
        Membership(site).snapshot(path)
        for old in sorted(folder.iterdir())[:-_KEPT_SNAPSHOTS]:
            old.unlink()
        return str(path)

    def addons(self, site: Site) -> Sequence[Mapping[str, Any]]:
        if not site.record.isolated:
            return ()
        forward = bool(ways_out.nameservers(site.target.template, egress=site.egress))
        return addons.objects(masters=site.target.cluster.master_count, forward_dns=forward)


def _balanced(site: Site) -> processes.Balanced:
    return processes.Balanced(list(site.masters().values()), site.target.keys.trusted[Authority.KUBERNETES])


def _start(site: Site, group: NodeGroup, nodes: Sequence[NodeRecord]) -> None:
    def prepare(node: NodeRecord) -> Spec:
        if site.record.isolated:
            base = base_images.archive(site.programs_for(node.image)["busybox"].path)
            container_runtime.stock(site.folder.node_folder(node.name) / "disk", base, site.folder.path / "images")
        return kubernetes_node.render(site, node, group)

    start(site, nodes, prepare, _balanced(site))


def _join(site: Site, group: NodeGroup, node: NodeRecord) -> None:
    voters = [item for item in of_group(site.folder, group) if item.stage is Stage.MEMBER]
    if len(voters) == 1:
        spec = kubernetes_node.render(site, voters[0], group)
        commands = {item["name"]: item["argv"] for item in spec["processes"] if item["name"] in _TUNED_FOR_ONE}
        processes.change_commands(site.folder, voters[0].name, commands)
        _wait_briefly(lambda: not (site.folder.logs(voters[0].name) / COMMANDS_FILE).exists())
    membership, address = Membership(site), site.record.address(node.slot)
    membership.add_learner(node.name, address)
    _start(site, group, [node])
    membership.promote(node.name, address)
    set_stage(site.folder, node.name, Stage.MEMBER)


def _retire(site: Site, node: NodeRecord) -> None:
    folder = site.folder

    def api_server_has_stopped() -> bool:
        units = machines.read_status(folder.logs(node.name)) if daemon.holder(folder.node_lock(node.name)) else []
        return not any(unit["name"] == _API_SERVER and unit["running"] for unit in units)

    processes.balance(folder, _balanced(site))
    # Stopped gently, it takes itself out of the Service `kubernetes`.
    processes.change_commands(folder, node.name, {_API_SERVER: []})
    _wait_briefly(api_server_has_stopped)
    Membership(site).remove(node, site.record.address(node.slot))


def _wait_briefly(done: Callable[[], bool]) -> None:
    deadline = time.monotonic() + _PATIENCE_SECONDS
    while not done() and time.monotonic() < deadline:
        time.sleep(0.05)
