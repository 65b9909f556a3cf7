"""Moves volumes from a node that goes to another, or keeps them for a group that has no node left."""

import json
from dataclasses import replace
from pathlib import Path

from moorage.drivers.local import processes
from moorage.drivers.local.layout import ClusterFolder, Mode, NodeRecord
from moorage.model.cluster import NodeGroup
from moorage.model.errors import MoorageError
from moorage.util.files import write_private


def give(folder: ClusterFolder, mode: Mode, node: NodeRecord, heir: NodeRecord) -> None:
    """Each volume is renamed, so it is always whole, and on one disk or the other."""
    _inherit(folder, heir, [node.name, *node.inherited_disks])
    _move(mode, folder.volumes(node.name), folder.volumes(heir.name))


def keep(folder: ClusterFolder, mode: Mode, group: NodeGroup, node: NodeRecord) -> None:
    record = folder.kept(group) / "disks.json"
    earlier = json.loads(record.read_text()) if record.exists() else []
    record.parent.mkdir(parents=True, exist_ok=True)
    write_private(record, json.dumps(sorted({*earlier, node.name, *node.inherited_disks})))
    _move(mode, folder.volumes(node.name), folder.kept(group) / "volumes")


def take_back(folder: ClusterFolder, mode: Mode, group: NodeGroup, heir: NodeRecord) -> None:
    if (record := folder.kept(group) / "disks.json").exists():
        _inherit(folder, heir, json.loads(record.read_text()))
        _move(mode, folder.kept(group) / "volumes", folder.volumes(heir.name))
        processes.remove_folder(folder.kept(group), Mode.BARE)


def _inherit(folder: ClusterFolder, heir: NodeRecord, disks: list[str]) -> None:
    now = folder.node(heir.name)
    folder.write_node(replace(now, inherited_disks=sorted({*now.inherited_disks, *disks})))


def _move(mode: Mode, source: Path, destination: Path) -> None:
    task = {"task": "move", "folder": str(source), "to": str(destination), "rootless": mode is Mode.ROOTLESS}
    if error := processes.run("namespace_tasks", task):
        raise MoorageError(f"Could not move the volumes in {source}: {error}")
