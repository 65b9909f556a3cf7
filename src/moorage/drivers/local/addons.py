"""What a new local cluster holds: CoreDNS, the default StorageClass, and the rights that they need."""

from typing import Any

from moorage.drivers.kubernetes.control_plane import API_CLIENT_NAME
from moorage.drivers.kubernetes.description import CONTROL_PLANE, DNS_ADDRESS, DOMAIN, Ports
from moorage.drivers.local import base_images
from moorage.drivers.local.layout import HUB_ADDRESS
from moorage.drivers.local.runtime.volumes import PROVISIONER
from moorage.model.cluster import MASTER_ROLE
from moorage.model.node_settings import ROLE_LABEL

VOLUMES_USER = "moorage:volumes"
Object = dict[str, Any]
_RBAC = "rbac.authorization.k8s.io"
_READ = ["get", "list", "watch"]
_UNTIL_READY = "until wget -qO- http://127.0.0.1:8181/ready; do usleep 50000; done"
_DNS_LABELS = {"k8s-app": "kube-dns"}


def objects(*, masters: int, forward_dns: bool) -> list[Object]:
    """DNS comes first: it takes longest to start."""
    return [
        *_dns(replicas=replicas(masters)["coredns"], forward=forward_dns),
        *_storage(),
        _binding("moorage:kubelet-api", "system:kubelet-api-admin", {"kind": "User", "name": API_CLIENT_NAME}),
    ]


def replicas(masters: int) -> dict[str, int]:
    """DNS runs on masters, one pod on each at most."""
    return {"coredns": min(masters, 2)}


def _dns(*, replicas: int, forward: bool) -> list[Object]:
    plugins = [
        "errors",
        # It serves on while the nodes learn that it is leaving.
        "health {\n        lameduck 2s\n    }",
        "ready",
        f"kubernetes {DOMAIN} in-addr.arpa ip6.arpa {{\n        pods insecure\n        ttl 5\n"
        + ("        fallthrough in-addr.arpa ip6.arpa\n" if forward else "")
        + "    }",
        "prometheus :9153",
        *(["forward . /etc/resolv.conf"] if forward else []),
        "cache 30 {\n        denial 1024 1 1\n    }",
        "reload",
        "loadbalance",
    ]
    corefile = ".:53 {\n" + "".join(f"    {plugin}\n" for plugin in plugins) + "}\n"
    rules = [
        {"apiGroups": [""], "resources": ["endpoints", "services", "pods", "namespaces"], "verbs": _READ},
        {"apiGroups": ["discovery.k8s.io"], "resources": ["endpointslices"], "verbs": _READ},
    ]
    account = {"kind": "ServiceAccount", "name": "coredns", "namespace": "kube-system"}
    ports = [("dns", 53, "UDP"), ("dns-tcp", 53, "TCP"), ("metrics", 9153, "TCP")]
    service = {
        "clusterIP": DNS_ADDRESS,
        "selector": _DNS_LABELS,
        "ports": [{"name": name, "port": port, "protocol": protocol} for name, port, protocol in ports],
    }
    deployment = {
        "replicas": replicas,
        "selector": {"matchLabels": _DNS_LABELS},
        "template": {"metadata": {"labels": _DNS_LABELS}, "spec": _dns_pod()},
    }
    return [
        *_let_nodes_read("coredns", "kube-root-ca.crt"),
        _in_kube_system("v1", "ServiceAccount", "coredns"),
        _in_kube_system("v1", "ConfigMap", "coredns", data={"Corefile": corefile}),
        _in_kube_system("apps/v1", "Deployment", "coredns", spec=deployment),
        _in_kube_system("v1", "Service", "kube-dns", spec=service),
        *_role("system:coredns", rules, account),
    ]


def _let_nodes_read(*config_maps: str) -> list[Object]:
    """A node may read a new pod's ConfigMaps only a moment after it gets the pod, and backs off if it is early."""
    name = "moorage:dns-config"
    rule = {"apiGroups": [""], "resources": ["configmaps"], "resourceNames": list(config_maps), "verbs": _READ}
    return [
        _in_kube_system(f"{_RBAC}/v1", "Role", name, rules=[rule]),
        _in_kube_system(
            f"{_RBAC}/v1",
            "RoleBinding",
            name,
            roleRef={"apiGroup": _RBAC, "kind": "Role", "name": name},
            subjects=[{"kind": "Group", "name": "system:nodes"}],
        ),
    ]


def _dns_pod() -> Object:
    container = {
        "name": "coredns",
        # The program comes from the node: unpacking an image of it would slow every create.
        "image": base_images.BUSYBOX,
        "command": ["/coredns", "-conf", "/etc/coredns/Corefile"],
        # Straight to the balancer, so that DNS waits for neither kube-proxy nor a lost master.
        "env": [
            {"name": "KUBERNETES_SERVICE_HOST", "value": HUB_ADDRESS},
            {"name": "KUBERNETES_SERVICE_PORT", "value": str(Ports().api)},
        ],
        "volumeMounts": [
            {"name": "program", "mountPath": "/coredns", "readOnly": True},
            {"name": "config", "mountPath": "/etc/coredns", "readOnly": True},
        ],
        "resources": {"requests": {"cpu": "100m", "memory": "70Mi"}, "limits": {"memory": "170Mi"}},
        # A readiness probe would be up to a second late, and without either it would be sent queries too soon.
        "lifecycle": {"postStart": {"exec": {"command": ["sh", "-c", _UNTIL_READY]}}},
        "livenessProbe": {"httpGet": {"path": "/health", "port": 8080}, "initialDelaySeconds": 60, "timeoutSeconds": 5},
        "securityContext": {
            "runAsUser": 65534,
            "allowPrivilegeEscalation": False,
            "readOnlyRootFilesystem": True,
            "capabilities": {"drop": ["ALL"]},
        },
    }
    apart = {"labelSelector": {"matchLabels": _DNS_LABELS}, "topologyKey": "kubernetes.io/hostname"}
    return {
        "serviceAccountName": "coredns",
        "priorityClassName": "system-cluster-critical",
        "dnsPolicy": "Default",
        "nodeSelector": {ROLE_LABEL: MASTER_ROLE},
        "tolerations": [
            {"key": key, "operator": "Exists", "effect": "NoSchedule"}
            for key in (CONTROL_PLANE, "node.kubernetes.io/not-ready")
        ],
        "affinity": {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [apart]}},
        "containers": [container],
        "volumes": [
            {"name": "program", "hostPath": {"path": "/opt/moorage/bin/coredns"}},
            {"name": "config", "configMap": {"name": "coredns"}},
        ],
    }


def _storage() -> list[Object]:
    rules = [
        {"apiGroups": [""], "resources": ["persistentvolumeclaims"], "verbs": _READ},
        {"apiGroups": [""], "resources": ["persistentvolumes"], "verbs": [*_READ, "create", "delete"]},
        {"apiGroups": [""], "resources": ["events"], "verbs": ["create"]},
        {"apiGroups": ["storage.k8s.io"], "resources": ["storageclasses"], "verbs": ["get"]},
    ]
    storage_class = {
        "apiVersion": "storage.k8s.io/v1",
        "kind": "StorageClass",
        "metadata": {"name": "standard", "annotations": {"storageclass.kubernetes.io/is-default-class": "true"}},
        "provisioner": PROVISIONER,
        "volumeBindingMode": "WaitForFirstConsumer",
    }
    return [*_role(VOLUMES_USER, rules, {"kind": "User", "name": VOLUMES_USER}), storage_class]


def _in_kube_system(api_version: str, kind: str, name: str, **fields: object) -> Object:
    metadata = {"name": name, "namespace": "kube-system", "labels": _DNS_LABELS}
    return {"apiVersion": api_version, "kind": kind, "metadata": metadata, **fields}


def _role(name: str, rules: list[Object], subject: Object) -> list[Object]:
    role = {"apiVersion": f"{_RBAC}/v1", "kind": "ClusterRole", "metadata": {"name": name}, "rules": rules}
    return [role, _binding(name, name, subject)]


def _binding(name: str, role: str, subject: Object) -> Object:
    return {
        "apiVersion": f"{_RBAC}/v1",
        "kind": "ClusterRoleBinding",
        "metadata": {"name": name},
        "roleRef": {"apiGroup": _RBAC, "kind": "ClusterRole", "name": role},
        "subjects": [subject],
    }
