"""The programs that make a machine a node: the kubelet and kube-proxy."""

from moorage.model.node_settings import NODEGROUP_LABEL, ROLE_LABEL, UNCONFIGURED, label_value
from moorage.nodes.description import CONTROL_PLANE, DNS_ADDRESS, DOMAIN, Description, Process
from moorage.nodes.kubernetes import containerd

PROGRAMS = ("kubelet", "kube-proxy")
DNS_CHECK = "dns-check"
KUBELET_CONFIGURATION = "/etc/kubernetes/kubelet.yaml"
PROXY_CONFIGURATION = "/etc/kubernetes/kube-proxy.yaml"
_PROXY_SHARING_A_KERNEL = {"oom-score-adj": 0} | {
    f"conntrack-{name}": 0 for name in ("max-per-core", "min", "tcp-timeout-established", "tcp-timeout-close-wait")
}


def add_kubelet(node: Description) -> None:
    facts = node.facts
    credential = node.certificate(
        "kubelet", f"system:node:{facts.name}", group="system:nodes", serves=[facts.name, facts.address]
    )
    taints = [{"key": CONTROL_PLANE, "effect": "NoSchedule"}] if facts.is_master else []
    if facts.unconfigured:
        taints.append({"key": UNCONFIGURED.key, "effect": UNCONFIGURED.effect})
    configuration = {
        "apiVersion": "kubelet.config.k8s.io/v1beta1",
        "kind": "KubeletConfiguration",
        "authentication": {"x509": {"clientCAFile": node.ca()}},
        "tlsCertFile": credential[0],
        "tlsPrivateKeyFile": credential[1],
        "clusterDNS": [DNS_ADDRESS],
        "clusterDomain": DOMAIN,
        "containerRuntimeEndpoint": f"unix://{containerd.SOCKET}",
        "registerWithTaints": taints,
        "serializeImagePulls": False,
        "failCgroupV1": False,
        "volumePluginDir": "/var/lib/kubelet/volume-plugins",
        "cgroupDriver": "systemd" if facts.systemd else "cgroupfs",
        **({"resolvConf": "/run/systemd/resolve/resolv.conf"} if facts.systemd else {}),
    }
    labels = {ROLE_LABEL: label_value(facts.role), NODEGROUP_LABEL: label_value(facts.nodegroup), **facts.labels}
    flags = {
        "config": node.file(KUBELET_CONFIGURATION, node.config("kubelet", configuration)),
        "kubeconfig": node.kubeconfig("kubelet", credential),
        "hostname-override": facts.name,
        "node-ip": facts.address,
        "node-labels": ",".join(f"{key}={value}" for key, value in labels.items()),
    }
    argv, health = node.command("kubelet", flags), "127.0.0.1:10248/healthz"
    node.processes.append(Process(name="kubelet", argv=argv, after=("containerd",), probe=("http", health)))


def add_proxy(node: Description) -> None:
    kubeconfig = node.kubeconfig("kube-proxy", node.certificate("kube-proxy", "system:kube-proxy"))
    configuration = {
        "apiVersion": "kubeproxy.config.k8s.io/v1alpha1",
        "kind": "KubeProxyConfiguration",
        "clientConnection": {"kubeconfig": kubeconfig, "qps": 50, "burst": 100},
        "hostnameOverride": node.facts.name,
        "clusterCIDR": node.facts.options.pod_range,
        "mode": "nftables",
        "nftables": {"minSyncPeriod": "100ms"},
    }
    flags: dict[str, object] = {"config": node.file(PROXY_CONFIGURATION, node.config("kube-proxy", configuration))}
    if "kube-proxy" in node.facts.settings.flags:
        # Beside a file it would ignore the user's flags, so it gets ours as flags too.
        flags = {"kubeconfig": kubeconfig, "kube-api-qps": 50, "kube-api-burst": 100, "proxy-mode": "nftables"}
        flags |= {"hostname-override": node.facts.name, "cluster-cidr": node.facts.options.pod_range}
        flags |= _PROXY_SHARING_A_KERNEL if node.facts.options.shares_kernel else {}
    node.processes += [
        # Until it has caught up, requests go on to pods that are stopping.
        Process(name="kube-proxy", argv=node.command("kube-proxy", flags), after=("kubelet",), urgent=True),
        Process(name=DNS_CHECK, after=("kube-proxy",), probe=("dns", f"{DNS_ADDRESS}/kubernetes.default.svc.{DOMAIN}")),
    ]
