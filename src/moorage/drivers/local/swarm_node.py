"""What a Swarm node needs because it shares the host's kernel and disk, and has no registry."""

from dataclasses import replace

from moorage.drivers.contract import MoorageError, NodeGroup
from moorage.drivers.local import images, machines, node_spec
from moorage.drivers.local.cluster import LocalCluster
from moorage.drivers.local.layout import NodeRecord, Stage
from moorage.drivers.local.runtime.daemon import Spec
from moorage.images import base_images
from moorage.nodes import NotReadyError
from moorage.nodes.retry import keep_trying
from moorage.nodes.swarm.engine import DAEMON

_BOOT_SECONDS = 300


def prepare(cluster: LocalCluster, group: NodeGroup, record: NodeRecord) -> Spec:
    overlay = images.snapshotter_for(cluster.folder.path) == "overlayfs"
    settings = {"storage-driver": "overlay2" if overlay else "vfs", "exec-opts": ["native.cgroupdriver=cgroupfs"]}
    facts = cluster.facts(group, cluster.node(record))
    node = cluster.engine.describe_node(replace(facts, options=replace(facts.options, config={DAEMON: settings})))
    return node_spec.render(cluster, record, group, node, {f"{node.programs_folder}/docker-init": "tini-static"})


def load_first_images(cluster: LocalCluster, record: NodeRecord) -> None:
    """Before it joins, since it gets tasks as soon as it is in."""

    def answers() -> None:
        machine = machines.observe(cluster, replace(record, stage=Stage.MEMBER), hub_runs=True)
        if machine.fault or not machine.running:
            raise MoorageError(f"{record.name}: {machine.fault or 'it stopped as it started'}")
        if machine.waiting_for:
            raise NotReadyError(f"its last log lines:\n{machine.log_tail}")

    keep_trying(f"Waiting for dockerd on {record.name}", answers, cluster.target.progress, _BOOT_SECONDS)
    base = cluster.folder.node_folder(record.name) / "base.tar"
    base.write_bytes(base_images.archive(cluster.programs_for(record.image)["busybox"].path, [base_images.BUSYBOX]))
    for archive in (base, *sorted(cluster.folder.images.glob("*.tar"))):
        cluster.target.progress(f"Loading images on {record.name}", 0, 0)
        images.load(cluster, record, archive)
    base.unlink()
