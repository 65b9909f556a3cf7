"""The programs that make a machine a node: the kubelet and kube-proxy. The driver adds the runtime."""

from collections.abc import Mapping
from typing import Any

from moorage.drivers.kubernetes.description import (
    CONTROL_PLANE,
    DNS_ADDRESS,
    DOMAIN,
    POD_RANGE,
    Description,
    Process,
)
from moorage.model.cluster import MASTER_ROLE
from moorage.model.node_settings import NODEGROUP_LABEL, ROLE_LABEL, UNCONFIGURED, label_value

PROGRAMS = ("kubelet", "kube-proxy")
RUNTIME_SOCKET = "/run/containerd/containerd.sock"
DNS_CHECK = "dns-check"


def add_kubelet(node: Description, settings: Mapping[str, Any], *, after: tuple[str, ...]) -> None:
    """`settings` are laid over the KubeletConfiguration."""
    facts = node.facts
    credential = node.certificate(
        "kubelet", f"system:node:{facts.name}", group="system:nodes", serves=[facts.name, facts.address]
    )
    taints = [{"key": CONTROL_PLANE, "effect": "NoSchedule"}] if facts.role == MASTER_ROLE else []
    if facts.unconfigured:
        taints.append({"key": UNCONFIGURED.key, "effect": UNCONFIGURED.effect})
    configuration = {
        "apiVersion": "kubelet.config.k8s.io/v1beta1",
        "kind": "KubeletConfiguration",
        "authentication": {"x509": {"clientCAFile": node.authority()}},
        "tlsCertFile": credential[0],
        "tlsPrivateKeyFile": credential[1],
        "clusterDNS": [DNS_ADDRESS],
        "clusterDomain": DOMAIN,
        "containerRuntimeEndpoint": f"unix://{RUNTIME_SOCKET}",
        "registerWithTaints": taints,
        "serializeImagePulls": False,
        "volumePluginDir": "/var/lib/kubelet/volume-plugins",
        **settings,
    }
    labels = {ROLE_LABEL: label_value(facts.role), NODEGROUP_LABEL: label_value(facts.nodegroup), **facts.labels}
    flags = {
        "config": node.file("/etc/kubernetes/kubelet.yaml", configuration),
        "kubeconfig": node.kubeconfig("kubelet", credential),
        "hostname-override": facts.name,
        "node-ip": facts.address,
        "node-labels": ",".join(f"{key}={value}" for key, value in labels.items()),
    }
    node.processes.append(
        Process(
            name="kubelet", argv=node.command("kubelet", flags), after=after, probe=("http", "127.0.0.1:10248/healthz")
        )
    )


def add_proxy(node: Description, settings: Mapping[str, Any], *, after: tuple[str, ...]) -> None:
    """`settings` are laid over the KubeProxyConfiguration."""
    kubeconfig = node.kubeconfig("kube-proxy", node.certificate("kube-proxy", "system:kube-proxy"))
    configuration = {
        "apiVersion": "kubeproxy.config.k8s.io/v1alpha1",
        "kind": "KubeProxyConfiguration",
        "clientConnection": {"kubeconfig": kubeconfig, "qps": 50, "burst": 100},
        "hostnameOverride": node.facts.name,
        "clusterCIDR": POD_RANGE,
        "mode": "nftables",
        "nftables": {"minSyncPeriod": "100ms"},
        **settings,
    }
    flags = {"config": node.file("/etc/kubernetes/kube-proxy.yaml", configuration)}
    node.processes += [
        # Until it has caught up, requests go on to pods that are stopping.
        Process(name="kube-proxy", argv=node.command("kube-proxy", flags), after=after, urgent=True),
        Process(name=DNS_CHECK, after=("kube-proxy",), probe=("dns", f"{DNS_ADDRESS}/kubernetes.default.svc.{DOMAIN}")),
    ]
