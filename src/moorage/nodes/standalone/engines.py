"""Kubernetes and Swarm, with what a cloud's image and its registries would otherwise bring."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import IO, Any, ClassVar

from moorage.binaries.catalog import CNI_PLUGINS
from moorage.images import base_images
from moorage.images.docker import for_docker
from moorage.model.node_settings import DISK_LABEL_PREFIX
from moorage.model.observation import Observation
from moorage.nodes.description import API_SERVICE_ADDRESS, PROGRAMS_FOLDER, Description, NodeFacts, Process
from moorage.nodes.engine import Engine
from moorage.nodes.infrastructure import Infrastructure
from moorage.nodes.kubernetes import addons, control_plane, node_agents
from moorage.nodes.kubernetes.engine import Kubernetes
from moorage.nodes.render.systemd import SCRIPTS_FOLDER, script
from moorage.nodes.standalone.programs import BASE_IMAGES, SYSTEM_TOOLS, Platform
from moorage.nodes.swarm.engine import DAEMON, Swarm

_AGENT = "moorage:node-agent"
_PROXY_PORT = 6444
_RUNTIME = ("containerd", "containerd-shim-runc-v2", "runc", BASE_IMAGES)


@dataclass(frozen=True, kw_only=True)
class Standalone(Engine):
    """A node imports the archives in /var/lib/moorage/images as it boots, and keeps `volumes` beside them."""

    import_command: ClassVar[tuple[str, ...]]
    """Takes one of `images_of` on its standard input."""
    virtual_ip: str | None = None
    """A free address on the masters' network, on which the one that leads answers."""

    def programs(self, platform: Platform, *, is_master: bool, from_makers: bool) -> list[str]:
        """Those that a node needs in /opt/moorage/bin."""
        raise NotImplementedError

    def images_of(self, archive: IO[bytes]) -> Iterable[bytes]:
        """The archive of `Driver.load_image`, as this engine takes it."""
        return iter(partial(archive.read, 1 << 20), b"")

    def disk_labels(self, disks: Iterable[str]) -> dict[str, str]:
        """For a node that holds the volumes which were made under those nodes' names."""
        return {DISK_LABEL_PREFIX + name: "" for name in disks}

    def _complete(self, node: Description, *leads: object) -> None:
        node.masked.clear()
        if self.virtual_ip and node.facts.is_master:
            hold = _script(node, "virtual-ip", self.virtual_ip, node.facts.address, node.facts.ports.api, *leads)
            node.processes.append(Process(name="virtual-ip", argv=hold))
        _script(node, "probe")


@dataclass(frozen=True, kw_only=True)
class StandaloneKubernetes(Standalone, Kubernetes):
    """Pods talk over VXLAN. Each node runs CoreDNS, serves volumes from its disk, and chooses a master to call."""

    import_command = ("ctr", "--namespace=k8s.io", "images", "import", "-")
    forwards_dns: bool = True

    def programs(self, platform: Platform, *, is_master: bool, from_makers: bool) -> list[str]:
        own = (*_RUNTIME, "ctr", *CNI_PLUGINS, *node_agents.PROGRAMS, "kubectl", "coredns")
        # Only a pod's hostPort needs iptables.
        tools = (name for name in SYSTEM_TOOLS if name != "iptables" or not from_makers)
        return [*(name for name in tools if name not in platform.tools), *own, *control_plane.PROGRAMS * is_master]

    def describe_node(self, facts: NodeFacts) -> Description:
        given = facts.options.config
        own = {"sandbox_image": base_images.PAUSE, "cni.bin_dir": PROGRAMS_FOLDER, **given.get("containerd", {})}
        config = {**given, "containerd": own, "kubelet": {"failSwapOn": False, **given.get("kubelet", {})}}
        facts = replace(facts, options=replace(facts.options, config=config))
        if not facts.is_master:
            facts = replace(facts, api_host="127.0.0.1", api_port=_PROXY_PORT)
        node = super().describe_node(facts)
        node.files.pop("/etc/tmpfiles.d/moorage.conf", None)
        images = _script(node, "images", *self.import_command)
        node.run_before(Process(name="images", argv=images, after=("containerd",), once=True), "kubelet")

        api = "kube-apiserver" if facts.is_master else "api-proxy"
        if not facts.is_master:
            proxy = _script(node, api, _PROXY_PORT, facts.ports.api, *facts.masters.values())
            node.processes.insert(0, Process(name=api, argv=proxy, probe=("tcp", f"127.0.0.1:{_PROXY_PORT}")))
        # A kubelet that finds no API backs off for many seconds.
        node.processes = [
            replace(item, after=(api, *item.after)) if item.name == "kubelet" else item for item in node.processes
        ]

        env = {"KUBECONFIG": node.kubeconfig("node-agent", node.certificate("node-agent", _AGENT))}
        overlay = _script(node, "overlay", facts.name, facts.address, facts.options.pod_range)
        volumes = _script(node, "volumes", facts.name, DISK_LABEL_PREFIX, addons.PROVISIONER)
        node.processes[-1:-1] = [
            Process(name="overlay", argv=overlay, env=env, after=(api,), probe=("path", "/run/moorage/overlay")),
            Process(name="volumes", argv=volumes, env=env, after=("overlay",)),
        ]
        self._complete(node, "etcd", facts.ports.etcd_metrics)
        return node

    def inspect(self, infrastructure: Infrastructure, seen: Observation, /) -> Observation:
        return replace(super().inspect(infrastructure, seen), addon_replicas={})

    def addons(self, infrastructure: Infrastructure, /) -> Sequence[Mapping[str, Any]]:
        dns = addons.dns(
            masters=None,
            forward=self.forwards_dns,
            image=base_images.PAUSE,
            api=(API_SERVICE_ADDRESS, 443),
            program=f"{PROGRAMS_FOLDER}/coredns",
        )
        return [*addons.storage(_AGENT, addons.rule("", "nodes")), addons.kubelet_api(), *dns]


@dataclass(frozen=True, kw_only=True)
class StandaloneSwarm(Standalone, Swarm):
    import_command = ("docker", "load", "--quiet")

    def programs(self, platform: Platform, *, is_master: bool, from_makers: bool) -> list[str]:
        tools = (name for name in SYSTEM_TOOLS if name not in (*platform.tools, "bridge"))
        return [*tools, *_RUNTIME, DAEMON, "docker", "docker-proxy", "docker-init"]

    def images_of(self, archive: IO[bytes]) -> Iterable[bytes]:
        return for_docker(archive)

    def describe_node(self, facts: NodeFacts) -> Description:
        node = super().describe_node(facts)
        # A swarm knows a node by its host name, and the server's own is not ours to change.
        del node.files["/etc/hostname"]
        named = ("/usr/bin/env", "unshare", "--uts", "sh", "-c", 'hostname "$0" && exec "$@"', facts.name)
        node.processes = [replace(item, argv=(*named, *item.argv)) for item in node.processes]
        images = _script(node, "images", *self.import_command)
        node.processes.append(Process(name="images", argv=images, after=(DAEMON,), once=True))
        self._complete(node, "swarm")
        return node


def _script(node: Description, name: str, *arguments: object) -> tuple[str, ...]:
    node.file(f"{SCRIPTS_FOLDER}/{name}.sh", (Path(__file__).with_name("scripts") / f"{name}.sh").read_text())
    return script(name, *arguments)
