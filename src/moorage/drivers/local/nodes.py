"""Adds, starts and removes the nodes of one cluster."""

import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

from moorage.drivers.local import base_images, container_runtime, machines, node_spec, offer, processes, programs
from moorage.drivers.local.etcd import Membership
from moorage.drivers.local.layout import ClusterFolder, Mode, NodeRecord, Stage
from moorage.drivers.local.node_spec import Site
from moorage.drivers.local.runtime import daemon
from moorage.drivers.local.runtime.cgroups import Cgroup
from moorage.drivers.local.runtime.init import COMMANDS_FILE
from moorage.model.cluster import MASTER_ROLE, NodeGroup
from moorage.model.errors import MoorageError

# A lone master runs these with flags that would be wrong beside another.
_TUNED_FOR_ONE = ("etcd", "kube-controller-manager", "kube-scheduler")
_API_SERVER = "kube-apiserver"
_PATIENCE_SECONDS = 10


def ensure(site: Site, group: NodeGroup) -> None:
    folder, prefix = site.folder, site.record.node_prefix
    nodes = _of_group(folder, group)
    # The masters that are there when etcd first starts are its founders. Any later one must join.
    must_join = group.is_master and any((folder.node_folder(node.name) / "disk").exists() for node in nodes)
    version = programs.kubernetes_version(site.programs_for(group.image_id), offer.kubernetes_of(group.image_id))
    if not must_join:
        nodes += [folder.add_node(prefix, group, version) for _ in range(len(nodes), group.node_count)]
    _start(site, group, [node for node in nodes if node.stage is Stage.MEMBER])
    for node in nodes:
        if node.stage is Stage.LEAVING:
            remove(site, group, node.name)
    for node in nodes:
        if node.stage is Stage.JOINING:
            _join(site, group, node)
    while must_join and len(_of_group(folder, group)) < group.node_count:
        _join(site, group, folder.add_node(prefix, group, version, Stage.JOINING))


def remove(site: Site, group: NodeGroup, name: str) -> None:
    for node in _of_group(site.folder, group):
        if node.name == name:
            site.folder.write_node(replace(node, stage=Stage.LEAVING))
            if group.is_master:
                _retire(site, node)
            destroy(site.folder, site.record.mode, [node])


def destroy(folder: ClusterFolder, mode: Mode, nodes: Sequence[NodeRecord]) -> None:
    def destroy_one(node: NodeRecord) -> None:
        _halt(folder, node)
        # The record goes last, so that a repeat still finds the node.
        processes.remove_folder(folder.node_folder(node.name) / "disk", mode)
        processes.remove_folder(folder.node_folder(node.name), Mode.BARE)

    _side_by_side(destroy_one, nodes)


def hand_over(folder: ClusterFolder, mode: Mode, name: str, heir: str) -> None:
    """Each volume is renamed, so it is always whole, and on one disk or the other."""
    nodes = {node.name: node for node in folder.nodes()}
    if name not in nodes:
        return
    if nodes[name].role != MASTER_ROLE:  # A master's etcd must first leave its cluster.
        _halt(folder, nodes[name])
    disks = sorted({*nodes[heir].inherited_disks, name, *nodes[name].inherited_disks})
    folder.write_node(replace(nodes[heir], inherited_disks=disks))
    errand = {"errand": "move", "folder": str(folder.volumes(name)), "to": str(folder.volumes(heir))}
    if error := processes.run("errands", {**errand, "rootless": mode is Mode.ROOTLESS}):
        raise MoorageError(f"Could not move the volumes of {name} to {heir}: {error}")


def _halt(folder: ClusterFolder, node: NodeRecord) -> None:
    lock = folder.node_lock(node.name)
    daemon.wait_for_starter(lock)
    Cgroup.load(folder.cgroup_record).child(node.name).destroy()
    processes.stop(lock)


def _start(site: Site, group: NodeGroup, nodes: Sequence[NodeRecord]) -> None:
    folder = site.folder
    stopped = [node for node in nodes if daemon.holder(folder.node_lock(node.name)) is None]
    found = {image: site.programs_for(image) for image in {node.image for node in stopped}}

    def start(node: NodeRecord) -> None:
        if site.record.isolated:
            base = base_images.archive(found[node.image]["busybox"].path)
            container_runtime.stock(folder.node_folder(node.name) / "disk", base, folder.path / "images")
        folder.write_node(replace(node, certified_at=time.time()))
        env = processes.environment(programs.libraries(found[node.image]))
        processes.start_node(folder, node_spec.render(site, node, group), env, site.balanced())

    _side_by_side(start, stopped)


def _join(site: Site, group: NodeGroup, node: NodeRecord) -> None:
    voters = [item for item in _of_group(site.folder, group) if item.stage is Stage.MEMBER]
    if len(voters) == 1:
        spec = node_spec.render(site, voters[0], group)
        commands = {item["name"]: item["argv"] for item in spec["processes"] if item["name"] in _TUNED_FOR_ONE}
        processes.change_commands(site.folder, voters[0].name, commands)
        _wait_briefly(lambda: not (site.folder.logs(voters[0].name) / COMMANDS_FILE).exists())
    membership, address = Membership(site), site.record.address(node.slot)
    membership.add_learner(node.name, address)
    _start(site, group, [node])
    membership.promote(node.name, address)
    (started,) = [item for item in site.folder.nodes() if item.name == node.name]
    site.folder.write_node(replace(started, stage=Stage.MEMBER))


def _retire(site: Site, node: NodeRecord) -> None:
    folder = site.folder

    def api_server_has_stopped() -> bool:
        units = machines.read_status(folder.logs(node.name)) if daemon.holder(folder.node_lock(node.name)) else []
        return not any(unit["name"] == _API_SERVER and unit["running"] for unit in units)

    processes.balance(folder, site.balanced())
    # Stopped gently, it takes itself out of the Service `kubernetes`.
    processes.change_commands(folder, node.name, {_API_SERVER: []})
    _wait_briefly(api_server_has_stopped)
    Membership(site).remove(node, site.record.address(node.slot))


def _wait_briefly(done: Callable[[], bool]) -> None:
    deadline = time.monotonic() + _PATIENCE_SECONDS
    while not done() and time.monotonic() < deadline:
        time.sleep(0.05)


def _of_group(folder: ClusterFolder, group: NodeGroup) -> list[NodeRecord]:
    return [node for node in folder.nodes() if node.nodegroup == group.name]


def _side_by_side(work: Callable[[NodeRecord], None], nodes: Sequence[NodeRecord]) -> None:
    with ThreadPoolExecutor(max_workers=4) as pool:
        list(pool.map(work, nodes))
