"""The files and processes of a local Kubernetes node."""

from dataclasses import replace
from typing import Any

from moorage.binaries.catalog import CNI_PLUGINS
from moorage.drivers.kubernetes import control_plane, node_agents
from moorage.drivers.kubernetes.description import Description, Process
from moorage.drivers.local import addons, capacity, container_runtime, node_spec, offer, processes
from moorage.drivers.local.layout import Mode, NodeRecord, Stage
from moorage.drivers.local.node_spec import Site
from moorage.drivers.local.offer import Flavor
from moorage.drivers.local.runtime.daemon import Spec
from moorage.model.cluster import MASTER_ROLE, NodeGroup
from moorage.model.node_settings import DISK_LABEL_PREFIX
from moorage.model.template import Template

# Kept from pods, so that a full node evicts a pod before the kernel kills the kubelet.
_MASTER_RESERVE, _WORKER_RESERVE = "768Mi", "192Mi"


def render(site: Site, record: NodeRecord, group: NodeGroup) -> Spec:
    node = Description(
        replace(
            node_spec.facts(site, record, group),
            joins_etcd=record.stage is Stage.JOINING,
            unconfigured=bool(group.node_labels or group.node_taints),
            labels={DISK_LABEL_PREFIX + record.name: ""},
        )
    )
    links = {}
    if record.role == MASTER_ROLE:
        control_plane.add_control_plane(node)
    if site.record.isolated:
        flavor = capacity.within_host(offer.flavor(group.flavor_id))
        _add_node_programs(node, site, record, flavor, site.target.template_of(group))
        links = {f"/opt/cni/bin/{name}": f"{node.programs_folder}/{name}" for name in CNI_PLUGINS}
    return node_spec.render(site, record, group, node, links)


def _add_node_programs(node: Description, site: Site, record: NodeRecord, flavor: Flavor, template: Template) -> None:
    mode = site.record.mode
    snapshotter = container_runtime.snapshotter_for(site.folder.path)
    container_runtime.add_containerd(node, record, template, mode, snapshotter)
    node_agents.add_kubelet(node, _kubelet_settings(record, flavor, mode), after=(container_runtime.READY,))
    # Its defaults would tune the host's connection tracking, and ask for a capability that we may lack.
    conntrack = {"maxPerCore": 0, "min": 0, "tcpEstablishedTimeout": "0s", "tcpCloseWaitTimeout": "0s"}
    node_agents.add_proxy(node, {"conntrack": conntrack, "oomScoreAdj": 0}, after=("kubelet",))
    server = f"{node.facts.api_host}:{node.facts.api_port}"
    credential = node.certificate("volumes", addons.VOLUMES_USER)
    argv = (*processes.command("volumes"), record.name, DISK_LABEL_PREFIX, server, node.authority(), *credential)
    node.processes.append(Process(name="volumes", argv=argv, after=("kubelet",)))


def _kubelet_settings(record: NodeRecord, flavor: Flavor, mode: Mode) -> dict[str, Any]:
    memory = _MASTER_RESERVE if record.role == MASTER_ROLE else _WORKER_RESERVE
    return {
        "cgroupDriver": "cgroupfs",
        "failSwapOn": False,
        "oomScoreAdj": 0,
        "makeIPTablesUtilChains": False,
        # Never let it write the host's kernel settings.
        "protectKernelDefaults": mode is Mode.ROOT,
        "featureGates": {"KubeletInUserNamespace": mode is Mode.ROOTLESS},
        # The disk is the host's: its fullness is no reason to drop images that cannot be pulled again.
        "imageGCHighThresholdPercent": 100,
        "evictionHard": {"memory.available": "100Mi"},
        # The kubelet counts all the host's processors.
        "systemReserved": {"cpu": str(capacity.host_cpus() - flavor.cpus), "memory": memory},
    }
