"""What the Kubernetes clusters that Moorage sets up hold: CoreDNS, storage, and the right to call kubelets."""

from collections.abc import Mapping, Sequence
from typing import Any

from moorage.images import base_images
from moorage.model.cluster import MASTER_ROLE
from moorage.model.node_settings import ROLE_LABEL
from moorage.nodes.description import CONTROL_PLANE, DNS_ADDRESS, DOMAIN
from moorage.nodes.kubernetes.control_plane import API_CLIENT_NAME

Object = dict[str, Any]
COREDNS = "registry.k8s.io/coredns/coredns:v1.12.1"
PROVISIONER = "moorage.local/node-disk"
_RBAC = "rbac.authorization.k8s.io"
_UNTIL_READY = "until wget -qO- http://127.0.0.1:8181/ready; do usleep 50000; done"
_DNS_LABELS = {"k8s-app": "kube-dns"}


def kubelet_api() -> Object:
    return binding("moorage:kubelet-api", "system:kubelet-api-admin", {"kind": "User", "name": API_CLIENT_NAME})


def replicas(masters: int) -> dict[str, int]:
    """DNS runs on masters, one pod on each at most."""
    return {"coredns": min(masters, 2)}


def dns(
    *, masters: int | None, forward: bool, image: str, api: tuple[str, int], program: str | None = None
) -> list[Object]:
    """`api` is the balanced API's address. `program` is CoreDNS's path on the nodes, for an image that lacks it.

    With no count of `masters`, every node runs one for its own pods, and the loss of a node takes no other's DNS.
    """
    plugins = [
        "errors",
        # It serves on while the nodes learn that it is leaving.
        "health {\n        lameduck 5s\n    }",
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
    rules = [rule("", "endpoints", "services", "pods", "namespaces"), rule("discovery.k8s.io", "endpointslices")]
    account = {"kind": "ServiceAccount", "name": "coredns", "namespace": "kube-system"}
    ports = [("dns", 53, "UDP"), ("dns-tcp", 53, "TCP"), ("metrics", 9153, "TCP")]
    service: Object = {
        "clusterIP": DNS_ADDRESS,
        "selector": _DNS_LABELS,
        "ports": [{"name": name, "port": port, "protocol": protocol} for name, port, protocol in ports],
    }
    pod = _dns_pod(image, api, program, has_shell=masters is not None)
    workload: Object = {"selector": {"matchLabels": _DNS_LABELS}}
    if masters is None:
        service["internalTrafficPolicy"] = "Local"
        pod |= {"tolerations": [{"operator": "Exists"}]}
        workload |= {"updateStrategy": {"rollingUpdate": {"maxSurge": 1, "maxUnavailable": 0}}}
    else:
        pod |= _apart_on_masters()
        workload |= {"replicas": replicas(masters)["coredns"]}
    workload["template"] = {"metadata": {"labels": _DNS_LABELS}, "spec": pod}
    # A node may read a new pod's ConfigMaps only a moment after it gets the pod, and backs off if it is early.
    early = rule("", "configmaps") | {"resourceNames": ["coredns", "kube-root-ca.crt"]}
    nodes = binding("moorage:dns-config", "moorage:dns-config", {"kind": "Group", "name": "system:nodes"}, "Role")
    return [
        in_kube_system(f"{_RBAC}/v1", "Role", "moorage:dns-config", rules=[early]),
        nodes | in_kube_system(f"{_RBAC}/v1", "RoleBinding", "moorage:dns-config"),
        in_kube_system("v1", "ServiceAccount", "coredns"),
        in_kube_system("v1", "ConfigMap", "coredns", data={"Corefile": corefile}),
        in_kube_system("apps/v1", "DaemonSet" if masters is None else "Deployment", "coredns", spec=workload),
        in_kube_system("v1", "Service", "kube-dns", spec=service),
        *role("system:coredns", rules, account),
    ]


def _dns_pod(image: str, api: tuple[str, int], program: str | None, *, has_shell: bool) -> Object:
    mounts = [{"name": "config", "mountPath": "/etc/coredns", "readOnly": True}]
    volumes: list[Object] = [{"name": "config", "configMap": {"name": "coredns"}}]
    # It must fail while a leaving pod still serves: until then, kube-proxy keeps the UDP flows that lead to it.
    probe = {"httpGet": {"path": "/ready", "port": 8181}, "periodSeconds": 1, "timeoutSeconds": 20}
    readiness: Object = {"readinessProbe": {**probe, "failureThreshold": 1}}
    if program and has_shell:
        # With this the first probe passes, and a second is saved.
        readiness["lifecycle"] = {"postStart": {"exec": {"command": ["sh", "-c", _UNTIL_READY]}}}
    if program:
        mounts.append({"name": "program", "mountPath": "/coredns", "readOnly": True})
        volumes.append({"name": "program", "hostPath": {"path": program}})
    container = {
        "name": "coredns",
        "image": image,
        "command": ["/coredns", "-conf", "/etc/coredns/Corefile"],
        # Straight to the balancer, so that DNS waits for neither kube-proxy nor a lost master.
        "env": [
            {"name": "KUBERNETES_SERVICE_HOST", "value": api[0]},
            {"name": "KUBERNETES_SERVICE_PORT", "value": str(api[1])},
        ],
        "volumeMounts": mounts,
        "resources": {"requests": {"cpu": "100m", "memory": "70Mi"}, "limits": {"memory": "170Mi"}},
        **readiness,
        "livenessProbe": {"httpGet": {"path": "/health", "port": 8080}, "initialDelaySeconds": 60, "timeoutSeconds": 5},
        "securityContext": {
            "runAsUser": 65534,
            "allowPrivilegeEscalation": False,
            "readOnlyRootFilesystem": True,
            # The program in CoreDNS's own image does not start without it.
            "capabilities": {"drop": ["ALL"], "add": [] if program else ["NET_BIND_SERVICE"]},
        },
    }
    return {
        "serviceAccountName": "coredns",
        "priorityClassName": "system-cluster-critical",
        "dnsPolicy": "Default",
        "containers": [container],
        "volumes": volumes,
    }


def _apart_on_masters() -> Object:
    apart = {"labelSelector": {"matchLabels": _DNS_LABELS}, "topologyKey": "kubernetes.io/hostname"}
    return {
        "nodeSelector": {ROLE_LABEL: MASTER_ROLE},
        "tolerations": [
            {"key": key, "operator": "Exists", "effect": "NoSchedule"}
            for key in (CONTROL_PLANE, "node.kubernetes.io/not-ready")
        ],
        "affinity": {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [apart]}},
    }


def storage(user: str, *more_rules: Object) -> list[Object]:
    """The default StorageClass, whose volumes a program on each node makes as that user."""
    rules = [
        rule("", "persistentvolumeclaims"),
        rule("", "persistentvolumes", verbs="get list watch create delete"),
        rule("", "events", verbs="create"),
        rule("storage.k8s.io", "storageclasses", verbs="get"),
    ]
    storage_class = {
        "apiVersion": "storage.k8s.io/v1",
        "kind": "StorageClass",
        "metadata": {"name": "standard", "annotations": {"storageclass.kubernetes.io/is-default-class": "true"}},
        "provisioner": PROVISIONER,
        "volumeBindingMode": "WaitForFirstConsumer",
    }
    return [*role(user, [*rules, *more_rules], {"kind": "User", "name": user}), storage_class]


def served_by(name: str, program: str | None, image: str, flags: Sequence[str], ready: Object) -> Object:
    """An optional add-on's Deployment. A `program` on the nodes takes the place of the image."""
    volumes: list[Object] = [{"name": "tmp", "emptyDir": {}}]
    container: Object = {
        "name": name,
        "image": base_images.BUSYBOX if program else image,
        "args": list(flags),
        "readinessProbe": {"httpGet": ready, "periodSeconds": 1, "timeoutSeconds": 10, "failureThreshold": 10},
        "resources": {"requests": {"cpu": "50m", "memory": "50Mi"}},
        "securityContext": {"runAsUser": 65534, "allowPrivilegeEscalation": False, "capabilities": {"drop": ["ALL"]}},
    }
    if program:
        container["command"] = [f"/{name}"]
        volumes.append({"name": name, "hostPath": {"path": program, "type": "File"}})
        # For a program that needs the system's loader.
        volumes += [{"name": folder, "hostPath": {"path": f"/{folder}"}} for folder in ("lib", "lib64")]
    container["volumeMounts"] = [
        {"name": item["name"], "mountPath": f"/{item['name']}", "readOnly": "hostPath" in item} for item in volumes
    ]
    pod = {
        "serviceAccountName": name,
        "priorityClassName": "system-cluster-critical",
        "tolerations": [{"key": CONTROL_PLANE, "operator": "Exists"}],
        "containers": [container],
        "volumes": volumes,
    }
    labels = {"k8s-app": name}
    spec = {"selector": {"matchLabels": labels}, "template": {"metadata": {"labels": labels}, "spec": pod}}
    return in_kube_system("apps/v1", "Deployment", name, labels, spec={**spec, "progressDeadlineSeconds": 300})


def in_kube_system(
    api_version: str, kind: str, name: str, labels: Mapping[str, str] = _DNS_LABELS, **fields: object
) -> Object:
    metadata = {"name": name, "namespace": "kube-system", "labels": dict(labels)}
    return {"apiVersion": api_version, "kind": kind, "metadata": metadata, **fields}


def rule(api_group: str, *resources: str, verbs: str = "get list watch") -> Object:
    return {"apiGroups": [api_group], "resources": list(resources), "verbs": verbs.split()}


def role(name: str, rules: list[Object], subject: Object) -> list[Object]:
    rights = {"apiVersion": f"{_RBAC}/v1", "kind": "ClusterRole", "metadata": {"name": name}, "rules": rules}
    return [rights, binding(name, name, subject)]


def binding(name: str, role_name: str, subject: Object, kind: str = "ClusterRole") -> Object:
    return {
        "apiVersion": f"{_RBAC}/v1",
        "kind": f"{kind}Binding",
        "metadata": {"name": name},
        "roleRef": {"apiGroup": _RBAC, "kind": kind, "name": role_name},
        "subjects": [subject],
    }
