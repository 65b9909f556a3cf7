"""containerd, and the network that it gives pods. Only the routes between nodes are left to flannel, or the driver."""

import json

from moorage.nodes.description import Description, Process

PAUSE = "registry.k8s.io/pause:3.10"
SOCKET = "/run/containerd/containerd.sock"
CNI_FOLDER = "/opt/cni/bin"
REGISTRIES = "/etc/containerd/certs.d"
# A tenant network's usual 1442 or more, less VXLAN's 50.
_FLANNEL_MTU = 1392
# The first writes to /opt, and the others probe the host's kernel.
_NOT_IN_NAMESPACES = ("internal.v1.opt", *(f"snapshotter.v1.{name}" for name in ("aufs", "btrfs", "devmapper", "zfs")))


def add_containerd(node: Description) -> None:
    facts, options = node.facts, node.facts.options
    cri = {
        "sandbox_image": options.image(PAUSE),
        "enable_unprivileged_ports": True,
        "registry.config_path": REGISTRIES,
        "cni.bin_dir": CNI_FOLDER,
        "cni.conf_dir": "/etc/cni/net.d",
    }
    if facts.pod_subnet:
        node.file("/etc/cni/net.d/10-moorage.conflist", _network(facts.pod_subnet))
    else:
        cri["cni.conf_template"] = node.file(
            "/etc/containerd/pods.template", _network("{{.PodCIDR}}", mtu=_FLANNEL_MTU)
        )
    if facts.systemd:
        cri["containerd.runtimes.runc.runtime_type"] = "io.containerd.runc.v2"
        cri["containerd.runtimes.runc.options.SystemdCgroup"] = True
        node.masked += ["containerd.service", "docker.service", "docker.socket"]
        node.file("/etc/modules-load.d/moorage.conf", "overlay\nbr_netfilter\n")
        node.file("/etc/sysctl.d/90-moorage.conf", "net.ipv4.ip_forward = 1\n")
    insecure = dict(facts.settings.insecure_registries)
    if registry := options.insecure_registry:
        insecure[registry] = options.registry_address or registry
    for registry in {**insecure, **facts.settings.mirrors}:
        node.file(
            f"{REGISTRIES}/{registry}/hosts.toml",
            _hosts(insecure.get(registry), facts.settings.mirrors.get(registry, ())),
        )
    disabled = [] if facts.systemd else [f"io.containerd.{name}" for name in _NOT_IN_NAMESPACES]
    lines = ["version = 2", f"disabled_plugins = {json.dumps(disabled)}", '[plugins."io.containerd.grpc.v1.cri"]']
    lines += [f"{key} = {json.dumps(value)}" for key, value in node.config("containerd", cri).items()]
    if (snapshotter := node.config("containerd", cri).get("containerd.snapshotter", "overlayfs")) != "overlayfs":
        choice = f"snapshotter = {json.dumps(snapshotter)}"
        # containerd 2 loses this setting when it converts a file of version 2 that names no runtime.
        lines += ['[plugins."io.containerd.cri.v1.images"]', choice]
        # It also unpacks through its transfer service, which does not ask the CRI plug-in.
        lines += ['[[plugins."io.containerd.transfer.v1.local".unpack_config]]', 'platform = "linux"', choice]
    path = node.file("/etc/containerd/moorage.toml", "\n".join(lines) + "\n")
    argv = node.command("containerd", {"config": path}, from_system=True)
    node.processes.append(
        Process(name="containerd", argv=argv, env=options.proxy_env, after=facts.runtime_after, probe=("path", SOCKET))
    )


def insecure_host(address: str) -> str:
    """A registry's hosts.toml: try TLS without checking the certificate, and then plain HTTP."""
    return f'server = "http://{address}"\n[host."https://{address}"]\nskip_verify = true\n'


def _hosts(insecure_address: str | None, mirrors: tuple[str, ...]) -> str:
    """The registry itself comes after its mirrors."""
    server, _, own = insecure_host(insecure_address).partition("\n") if insecure_address else ("", "", "")
    entries = (
        f'[host."{url}"]\ncapabilities = ["pull", "resolve"]\n' + "override_path = true\n" * ("/v2/" in url)
        for url in mirrors
    )
    return f"{server}\n{''.join(entries)}{own}".lstrip()


def _network(subnet: str, **interface: int) -> dict[str, object]:
    addresses = {
        "type": "host-local",
        # In memory, so that a reboot leaks no address.
        "dataDir": "/run/cni-addresses",
        "ranges": [[{"subnet": subnet}]],
        "routes": [{"dst": "0.0.0.0/0"}],
    }
    ports = {"type": "portmap", "capabilities": {"portMappings": True}}
    return {"cniVersion": "1.0.0", "name": "pods", "plugins": [{"type": "ptp", **interface, "ipam": addresses}, ports]}
