"""Puts a snapshot in the place of the masters' etcd. The planner starts them again."""

from pathlib import Path

from moorage.drivers.local import lifecycle, processes
from moorage.drivers.local.cluster import LocalCluster
from moorage.drivers.local.layout import Stage
from moorage.model.errors import MoorageError
from moorage.nodes import NotReadyError
from moorage.nodes.kubernetes.etcd import restore_flags

_SECONDS = 600


def restore(cluster: LocalCluster, snapshot: Path, token: str) -> None:
    folder, mode, group = cluster.folder, cluster.record.mode, cluster.target.cluster.masters
    masters = [node for node in folder.nodes_of(group) if node.stage is Stage.MEMBER]
    masters = masters or [lifecycle.add_node(cluster, group, Stage.MEMBER) for _ in range(group.node_count)]
    addresses = {node.name: cluster.node(node).address for node in masters}
    # Beside the old data, so that a snapshot which etcd refuses has stopped nothing.
    drafts = {node.name: folder.node_folder(node.name) / "restored" for node in masters}
    for node in masters:
        cluster.target.progress(f"Restoring etcd for {node.name}", 0, 0)
        processes.remove_folder(drafts[node.name], mode)
        flags = (
            f"--data-dir={drafts[node.name]}",
            *restore_flags(node.name, addresses, cluster.ports.etcd_peer, token),
        )
        program = cluster.programs_for(node.image)["etcdctl"]
        try:
            processes.run_program(program, "snapshot", "restore", snapshot, *flags, seconds=_SECONDS)
        except NotReadyError as error:
            raise MoorageError(f"etcd cannot restore the snapshot: {error}") from None
    lifecycle.destroy(folder, mode, [node for node in folder.nodes_of(group) if node.name not in drafts])
    lifecycle.halt(folder, masters)
    for name, draft in drafts.items():
        processes.remove_folder(data := folder.disk(name) / "var/lib/etcd", mode)
        data.parent.mkdir(parents=True, exist_ok=True)
        draft.rename(data)
