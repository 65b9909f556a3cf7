"""Adds, starts and removes the nodes of one cluster. Each node's stage records how far that has come."""

import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial

from moorage.drivers.local import catalog, kept_volumes, kubernetes_node, processes, programs, swarm_node
from moorage.drivers.local.cluster import LocalCluster
from moorage.drivers.local.layout import ClusterFolder, Mode, NodeRecord, Stage
from moorage.drivers.local.runtime import daemon
from moorage.drivers.local.runtime.cgroups import Cgroup
from moorage.model import shaping
from moorage.model.cluster import MASTER_ROLE, NodeGroup


def ensure(cluster: LocalCluster, group: NodeGroup) -> None:
    folder, is_swarm, nodes = cluster.folder, cluster.record.is_swarm, cluster.folder.nodes_of(group)
    add = partial(add_node, cluster, group)
    if len(nodes) >= group.node_count and all(folder.is_running(node.name) for node in nodes):
        cluster.engine.enrol(cluster, group)  # A user may have taken one out of its swarm.
    # The masters that are there when etcd first starts are its founders. Later ones join, one at a time.
    joins_etcd = group.is_master and not is_swarm and any(folder.disk(node.name).exists() for node in nodes)
    if not joins_etcd:
        nodes += [add(Stage.JOINING if is_swarm else Stage.MEMBER) for _ in range(len(nodes), group.node_count)]
    # Only a running dockerd can be told to join.
    starting = (Stage.MEMBER, Stage.JOINING) if is_swarm else (Stage.MEMBER,)
    if folder.kept(group).exists() and (heirs := [node for node in nodes if node.stage is Stage.MEMBER]):
        kept_volumes.take_back(folder, cluster.record.mode, group, heirs[0])
        nodes = folder.nodes_of(group)
    _start(cluster, group, [node for node in nodes if node.stage in starting])
    for node in nodes:
        if node.stage is Stage.LEAVING:
            remove(cluster, group, node)
    for node in nodes:
        if node.stage is Stage.JOINING:
            _join(cluster, group, node)
    while joins_etcd and len(folder.nodes_of(group)) < group.node_count:
        _join(cluster, group, add(Stage.JOINING))


def add_node(cluster: LocalCluster, group: NodeGroup, stage: Stage) -> NodeRecord:
    version = programs.engine_version(cluster.programs_for(group.image_id), catalog.kubernetes_of(group.image_id))
    settings = shaping.in_effect(cluster.target.cluster, group)
    return cluster.folder.add_node(cluster.record.node_prefix, group, version, stage, settings)


def remove(cluster: LocalCluster, group: NodeGroup, record: NodeRecord) -> None:
    folder, node = cluster.folder, cluster.node(record)
    if group.is_master and cluster.record.is_swarm:
        # Of two managers, as in the replacement of a lone one, neither can vote the other out alone.
        managers = [item for item in folder.nodes_of(group) if item.stage is not Stage.JOINING]
        if 2 * sum(folder.is_running(item.name) for item in managers) <= len(managers):
            _start(cluster, group, [record])
    if record.stage is Stage.MEMBER:
        cluster.engine.drain(cluster, group, node)
    folder.write_node(replace(folder.node(node.name), stage=Stage.LEAVING))
    if group.is_master:
        processes.balance(folder, cluster.backends())
        if not cluster.record.is_swarm:
            kubernetes_node.stop_api_server(cluster, node.name)
    cluster.engine.leave(cluster, group, node)
    if any(folder.volumes(record.name).glob("*")) and not (group.is_master or group.status.deleting):
        _halt(folder, record)
        kept_volumes.keep(folder, cluster.record.mode, group, record)
    destroy(folder, cluster.record.mode, [record])


def _join(cluster: LocalCluster, group: NodeGroup, record: NodeRecord) -> None:
    node = cluster.node(record)
    if cluster.record.is_swarm:
        swarm_node.load_first_images(cluster, record)
    else:
        kubernetes_node.retune_lone_master(cluster, group)
        cluster.engine.admit(cluster, group, node)
        _start(cluster, group, [record])
    cluster.engine.join(cluster, group, node)
    # First, so that no crash leaves a member that the API's address does not lead to.
    processes.balance(cluster.folder, cluster.backends(joined=record))
    cluster.folder.write_node(replace(cluster.folder.node(node.name), stage=Stage.MEMBER))


def _start(cluster: LocalCluster, group: NodeGroup, nodes: Sequence[NodeRecord]) -> None:
    """Those of `nodes` that are stopped."""
    folder, backends = cluster.folder, cluster.backends()
    prepare = swarm_node.prepare if cluster.record.is_swarm else kubernetes_node.prepare
    stopped = [node for node in nodes if not folder.is_running(node.name)]
    found = {image: cluster.programs_for(image) for image in {node.image for node in stopped}}

    def start_one(node: NodeRecord) -> None:
        folder.write_node(replace(node, certified_at=time.time()))
        env = processes.environment(programs.libraries(found[node.image]))
        processes.start_node(folder, prepare(cluster, group, node), env, backends)

    _side_by_side(start_one, stopped)


def destroy(folder: ClusterFolder, mode: Mode, nodes: Sequence[NodeRecord]) -> None:
    def destroy_one(node: NodeRecord) -> None:
        _halt(folder, node)
        # The record goes last, so that a repeat still finds the node.
        processes.remove_folder(folder.disk(node.name), mode)
        processes.remove_folder(folder.node_folder(node.name), Mode.BARE)

    _side_by_side(destroy_one, nodes)


def halt(folder: ClusterFolder, nodes: Sequence[NodeRecord]) -> None:
    _side_by_side(partial(_halt, folder), nodes)


def stop_cluster(folder: ClusterFolder) -> None:
    halt(folder, folder.nodes())
    processes.stop(folder.hub_lock)
    Cgroup.load(folder.cgroup_record).destroy()


def destroy_cluster(folder: ClusterFolder) -> None:
    """It needs neither the database nor a key, and writes nothing."""
    if record := folder.read():
        destroy(folder, record.mode, folder.nodes())
        processes.remove_folder(folder.path / "kept", record.mode)
    processes.stop(folder.hub_lock)
    Cgroup.load(folder.cgroup_record).destroy()
    processes.remove_folder(folder.path, Mode.BARE)


def hand_over(cluster: LocalCluster, name: str, successor: str) -> None:
    folder, mode = cluster.folder, cluster.record.mode
    nodes = {node.name: node for node in folder.nodes()}
    if name not in nodes:
        return
    if nodes[name].role != MASTER_ROLE:  # A master's etcd must first leave its cluster.
        _halt(folder, nodes[name])
    kept_volumes.give(folder, mode, nodes[name], nodes[successor])


def _halt(folder: ClusterFolder, node: NodeRecord) -> None:
    lock = folder.node_lock(node.name)
    daemon.wait_for_starter(lock)
    Cgroup.load(folder.cgroup_record).child(node.name).destroy()
    processes.stop(lock)


def _side_by_side(work: Callable[[NodeRecord], None], nodes: Sequence[NodeRecord]) -> None:
    with ThreadPoolExecutor(max_workers=4) as pool:
        list(pool.map(work, nodes))
