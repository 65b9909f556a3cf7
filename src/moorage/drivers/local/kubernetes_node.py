"""What a Kubernetes node needs because it shares the host's kernel and disk."""

from dataclasses import replace
from typing import Any

from moorage.binaries.catalog import CNI_PLUGINS
from moorage.drivers.contract import NodeSize
from moorage.drivers.local import addons, capacity, catalog, images, machines, node_spec, processes
from moorage.drivers.local.cluster import LocalCluster
from moorage.drivers.local.layout import Mode, NodeRecord, Stage
from moorage.drivers.local.runtime.daemon import Spec
from moorage.drivers.local.runtime.init import COMMANDS_FILE
from moorage.images import base_images
from moorage.model.cluster import NodeGroup
from moorage.model.node_settings import DISK_LABEL_PREFIX
from moorage.nodes import Description, Process
from moorage.nodes.kubernetes.containerd import CNI_FOLDER
from moorage.nodes.retry import POLL, wait_until

# MiB that are kept from pods, so that a full node evicts a pod before the kernel kills the kubelet.
_MASTER_RESERVE, _WORKER_RESERVE = 768, 192
_EVICTION_THRESHOLD = 100
_TUNED_FOR_ONE = ("etcd", "kube-controller-manager", "kube-scheduler")
_API_SERVER = "kube-apiserver"
_BRIEFLY = replace(POLL, seconds=10)


def prepare(cluster: LocalCluster, group: NodeGroup, record: NodeRecord) -> Spec:
    node, links = _describe(cluster, group, record), {}
    if cluster.record.isolated:
        base = base_images.archive(cluster.programs_for(record.image)["busybox"].path)
        images.stock(cluster.folder.disk(record.name), base, cluster.folder.images)
        images.import_at_boot(node, images.snapshotter_for(cluster.folder.path))
        server = f"{node.facts.api_host}:{node.facts.api_port}"
        credential = node.certificate("volumes", addons.AGENT_USER)
        argv = (
            *processes.command("agent"),
            record.name,
            DISK_LABEL_PREFIX,
            record.pod_range,
            server,
            node.ca(),
            *credential,
        )
        node.processes.append(Process(name="agent", argv=argv, after=("kubelet",)))
        links = {f"{CNI_FOLDER}/{name}": f"{node.programs_folder}/{name}" for name in CNI_PLUGINS}
    return node_spec.render(cluster, record, group, node, links)


def size_of(group: NodeGroup) -> NodeSize:
    flavor = capacity.within_host(catalog.flavor(group.flavor_id))
    return NodeSize(flavor.cpus, (flavor.memory >> 20) - _WORKER_RESERVE - _EVICTION_THRESHOLD)


def retune_lone_master(cluster: LocalCluster, group: NodeGroup) -> None:
    """Before a second one joins."""
    voters = [item for item in cluster.folder.nodes_of(group) if item.stage is Stage.MEMBER]
    if len(voters) == 1:
        described = _describe(cluster, group, voters[0]).processes
        commands = {item.name: item.argv for item in described if item.name in _TUNED_FOR_ONE}
        processes.change_commands(cluster.folder, voters[0].name, commands)
        wait_until(lambda: not (cluster.folder.logs(voters[0].name) / COMMANDS_FILE).exists(), _BRIEFLY)


def stop_api_server(cluster: LocalCluster, name: str) -> None:
    """Stopped gently, it takes itself out of the Service `kubernetes`."""

    def has_stopped() -> bool:
        units = machines.read_status(cluster.folder.logs(name)) if cluster.folder.is_running(name) else []
        return not any(unit["name"] == _API_SERVER and unit["running"] for unit in units)

    processes.change_commands(cluster.folder, name, {_API_SERVER: []})
    wait_until(has_stopped, _BRIEFLY)


def _describe(cluster: LocalCluster, group: NodeGroup, record: NodeRecord) -> Description:
    facts = cluster.facts(group, cluster.node(record))
    facts = replace(
        facts,
        joins_etcd=record.stage is Stage.JOINING,
        labels={DISK_LABEL_PREFIX + record.name: ""},
        runs_pods=cluster.record.isolated,
        pod_subnet=record.pod_range,
        options=replace(facts.options, shares_kernel=True, config=_config(cluster, group)),
    )
    return cluster.engine.describe_node(facts)


def _config(cluster: LocalCluster, group: NodeGroup) -> dict[str, dict[str, Any]]:
    mode, flavor = cluster.record.mode, capacity.within_host(catalog.flavor(group.flavor_id))
    memory = _MASTER_RESERVE if group.is_master else _WORKER_RESERVE
    return {
        "containerd": {
            "sandbox_image": base_images.PAUSE,
            "disable_hugetlb_controller": mode is Mode.ROOTLESS,
            "containerd.snapshotter": images.snapshotter_for(cluster.folder.path),
        },
        "kubelet": {
            # Never let it write the host's kernel settings.
            "protectKernelDefaults": mode is Mode.ROOT,
            "featureGates": {"KubeletInUserNamespace": mode is Mode.ROOTLESS},
            # The kubelet counts all the host's processors.
            "systemReserved": {"cpu": str(capacity.host_cpus() - flavor.cpus), "memory": f"{memory}Mi"},
        },
    }
