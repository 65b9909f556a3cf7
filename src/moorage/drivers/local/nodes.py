"""Starts and destroys the nodes of one cluster, whatever runs on them."""

import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

from moorage.drivers.local import processes, programs
from moorage.drivers.local.layout import ClusterFolder, Mode, NodeRecord, Stage
from moorage.drivers.local.node_spec import Site
from moorage.drivers.local.runtime import daemon
from moorage.drivers.local.runtime.cgroups import Cgroup
from moorage.drivers.local.runtime.daemon import Spec
from moorage.model.cluster import MASTER_ROLE, NodeGroup
from moorage.model.errors import MoorageError


def start(
    site: Site, nodes: Sequence[NodeRecord], prepare: Callable[[NodeRecord], Spec], balanced: processes.Balanced
) -> None:
    """Those of `nodes` that are stopped."""
    folder = site.folder
    stopped = [node for node in nodes if daemon.holder(folder.node_lock(node.name)) is None]
    found = {image: site.programs_for(image) for image in {node.image for node in stopped}}

    def start_one(node: NodeRecord) -> None:
        folder.write_node(replace(node, certified_at=time.time()))
        env = processes.environment(programs.libraries(found[node.image]))
        processes.start_node(folder, prepare(node), env, balanced)

    _side_by_side(start_one, stopped)


def set_stage(folder: ClusterFolder, name: str, stage: Stage) -> None:
    (node,) = [item for item in folder.nodes() if item.name == name]
    folder.write_node(replace(node, stage=stage))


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


def of_group(folder: ClusterFolder, group: NodeGroup) -> list[NodeRecord]:
    return [node for node in folder.nodes() if node.nodegroup == group.name]


def _side_by_side(work: Callable[[NodeRecord], None], nodes: Sequence[NodeRecord]) -> None:
    with ThreadPoolExecutor(max_workers=4) as pool:
        list(pool.map(work, nodes))
