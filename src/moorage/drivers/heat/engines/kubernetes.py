"""Kubernetes on a server: the description that local nodes run, with what a cloud adds to it."""

import ipaddress
import json
import secrets
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from moorage.drivers.contract import Target
from moorage.drivers.heat import discovery
from moorage.drivers.heat.boot import PROGRAMS_FOLDER, Boot, script
from moorage.drivers.heat.engines import addons, etcd
from moorage.drivers.heat.engines.base import METADATA_GUARD, Engine, NewNode, Site
from moorage.drivers.heat.inventory import Server
from moorage.drivers.kubernetes import addons as shared_addons
from moorage.drivers.kubernetes import control_plane, node_agents
from moorage.drivers.kubernetes.description import DOMAIN, SERVICE_RANGE, Description, Process, role_labels
from moorage.model.cluster import NodeGroup
from moorage.model.errors import InvalidError
from moorage.model.observation import Observation

ETCD_VERSION, CNI_VERSION = "v3.5.21", "v1.7.1"
# Where kube-proxy's nftables mode is on by default.
_OLDEST = (1, 31)
_CNI_FOLDER = "/opt/cni/bin"
# A tenant network's usual 1442 or more, less VXLAN's 50.
_POD_MTU = 1392


@dataclass(frozen=True)
class Kubernetes(Engine):
    masked: tuple[str, ...]
    """The system's own updater, which would reboot nodes undrained."""
    has_token: bool = False

    data_folder = "/var/lib/containerd"
    has_kubernetes = True
    network_drivers = ("flannel",)

    def check(self, parameters: Mapping[str, Any], version: str | None) -> None:
        if version is None:
            raise InvalidError(
                f"The image {parameters['server_image']} does not say which Kubernetes to run; "
                "set its property kube_version, or the label kube_tag, to a version such as v1.34.3"
            )
        if tuple(map(int, version[1:].split(".")[:2])) < _OLDEST:
            raise InvalidError(f"Kubernetes {version} is too old; the oldest that nodes can run is v1.31")
        pods = ipaddress.IPv4Network(parameters.get("flannel_network_cidr", "10.100.0.0/16"))
        if not 0 < int(parameters.get("flannel_network_subnetlen", 24)) - pods.prefixlen <= 16:
            raise InvalidError(f"The label flannel_network_subnetlen must be 1 to 16 more than the length of {pods}")
        ranges = {"pods": pods, "Services": ipaddress.IPv4Network(SERVICE_RANGE)}
        if (nodes := parameters.get("fixed_network_cidr")) and ":" not in nodes:
            ranges["nodes"] = ipaddress.IPv4Network(nodes)
        for first, second in (("pods", "Services"), ("nodes", "pods"), ("nodes", "Services")):
            if first in ranges and ranges[first].overlaps(ranges[second]):
                raise InvalidError(
                    f"The addresses of {first} ({ranges[first]}) and of {second} ({ranges[second]}) overlap; "
                    "choose others with the label fixed_subnet_cidr or flannel_network_cidr"
                )

    def discover(self, target: Target, own_url: str | None, options: Mapping[str, Any]) -> dict[str, str]:
        service = options["etcd_discovery_url"]
        url = own_url or (service and discovery.ask_etcd_service(service, target.cluster.master_count))
        found = {"discovery_url": url} if url else {}
        if self.has_token:
            found["token"] = url.rstrip("/").rpartition("/")[2] if url else secrets.token_hex(16)
        return found

    def describe(self, site: Site, node: NewNode) -> Boot:
        group, pods = node.group, node.parameters["flannel_network_cidr"]
        description = Description(node.facts(site), _flags(node))
        proxies = node.proxies(site.inner_api_host, pods, SERVICE_RANGE, ".svc", f".{DOMAIN}")
        description.processes.append(Process(name="programs", argv=_fetch(site, group), env=proxies, once=True))
        if group.is_master:
            control_plane.add_control_plane(description)
            etcd.arrange(description, node)
        _add_containerd(description, node, proxies)
        settings = {"cgroupDriver": "systemd", "resolvConf": "/run/systemd/resolve/resolv.conf"}
        node_agents.add_kubelet(description, settings, after=("containerd", METADATA_GUARD.name))
        node_agents.add_proxy(description, {"clusterCIDR": pods}, after=("kubelet",))
        description.file("/etc/modules-load.d/moorage.conf", "overlay\nbr_netfilter\n")
        description.file("/etc/sysctl.d/90-moorage.conf", "net.ipv4.ip_forward = 1\n")
        first, *others = description.processes
        return Boot(
            files=description.files,
            processes=[first, *(replace(item, after=(first.name, *item.after)) for item in others)],
            masked=(*self.masked, "containerd.service", "docker.service", "docker.socket"),
        )

    def api_probe(self, site: Site, node: NewNode) -> tuple[str, str]:
        return "https", f"{node.address}:{site.api_port}/readyz"

    def inspect(self, site: Site, seen: Observation) -> Observation:
        cluster = site.target.cluster
        groups = {group.name: group for group in cluster.nodegroups}
        machines = tuple(
            replace(item, labels=role_labels(groups[item.nodegroup].role, item.nodegroup)) for item in seen.machines
        )
        masters = len(site.inventory.servers(cluster.masters))
        return replace(seen, machines=machines, addon_replicas=shared_addons.replicas(masters))

    def release(self, site: Site, group: NodeGroup, server: Server) -> None:
        if group.is_master:
            etcd.remove_member(site, server)

    def addons(self, site: Site) -> Sequence[Mapping[str, Any]]:
        return addons.objects(site)

    def snapshot(self, site: Site, path: Path) -> None:
        etcd.save_snapshot(site, path)


def _flags(node: NewNode) -> dict[str, dict[str, object]]:
    """Nobody can restart a server's programs with other flags, so even a lone master has those for several."""
    parameters = node.parameters
    return {
        "etcd": etcd.flags(node),
        "kube-apiserver": {"bind-address": "0.0.0.0"},
        "kube-scheduler": {"leader-elect": "true"},
        "kube-controller-manager": {
            "leader-elect": "true",
            "allocate-node-cidrs": "true",
            "cluster-cidr": parameters["flannel_network_cidr"],
            "node-cidr-mask-size": parameters["flannel_network_subnetlen"],
        },
    }


def _fetch(site: Site, group: NodeGroup) -> tuple[str, ...]:
    def at(place: str) -> str:
        mirror = site.options["downloads_url"]
        return f"{mirror.rstrip('/')}/{place}" if mirror else f"https://{place}"

    cni = at(f"github.com/containernetworking/plugins/releases/download/{CNI_VERSION}")
    cni += f"/cni-plugins-linux-ARCHITECTURE-{CNI_VERSION}.tgz"
    arguments = [_CNI_FOLDER, "ptp", cni, f"{cni}.sha256"]
    for program in (*node_agents.PROGRAMS, *(control_plane.PROGRAMS if group.is_master else ())):
        if program.startswith("kube"):
            url = at(f"dl.k8s.io/release/{group.wanted_version}/bin/linux/ARCHITECTURE/{program}")
            arguments += [PROGRAMS_FOLDER, program, url, f"{url}.sha256"]
        else:
            release = at(f"github.com/etcd-io/etcd/releases/download/{ETCD_VERSION}")
            url = f"{release}/etcd-{ETCD_VERSION}-linux-ARCHITECTURE.tar.gz"
            arguments += [PROGRAMS_FOLDER, program, url, f"{release}/SHA256SUMS"]
    return script("fetch", *arguments)


def _add_containerd(description: Description, node: NewNode, proxies: Mapping[str, str]) -> None:
    """containerd gives pods their addresses from the node's range; flannel only routes between nodes."""
    parameters = node.parameters
    addresses = {
        "type": "host-local",
        "dataDir": "/run/cni-addresses",
        "ranges": [[{"subnet": "{{.PodCIDR}}"}]],
        "routes": [{"dst": "0.0.0.0/0"}],
    }
    plugins = [
        {"type": "ptp", "mtu": _POD_MTU, "ipam": addresses},
        {"type": "portmap", "capabilities": {"portMappings": True}},
    ]
    network = description.file(
        "/etc/containerd/pods.template", {"cniVersion": "1.0.0", "name": "pods", "plugins": plugins}
    )
    configuration = f"""\
version = 2

[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = {json.dumps(addons.image(parameters, addons.PAUSE))}
enable_unprivileged_ports = true
registry.config_path = "/etc/containerd/certs.d"
cni.bin_dir = "{_CNI_FOLDER}"
cni.conf_dir = "/etc/cni/net.d"
cni.conf_template = "{network}"
containerd.runtimes.runc.runtime_type = "io.containerd.runc.v2"
containerd.runtimes.runc.options.SystemdCgroup = true
"""
    if registry := parameters.get("insecure_registry"):
        hosts = f'server = "http://{registry}"\n[host."https://{registry}"]\nskip_verify = true\n'
        description.file(f"/etc/containerd/certs.d/{registry}/hosts.toml", hosts)
    path = description.file("/etc/containerd/moorage.toml", configuration)
    description.processes += [
        Process(
            name="containerd",
            argv=("/usr/bin/env", "containerd", f"--config={path}"),
            env=proxies,
            after=node.after,
            probe=("path", node_agents.RUNTIME_SOCKET),
        ),
        METADATA_GUARD,
    ]
