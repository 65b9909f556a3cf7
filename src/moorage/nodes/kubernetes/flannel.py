"""flannel, which routes pods' traffic between machines."""

import json

from moorage.nodes.description import NodeOptions
from moorage.nodes.kubernetes.addons import Object, in_kube_system, role, rule

IMAGE = "ghcr.io/flannel-io/flannel:v0.27.4"


def objects(options: NodeOptions) -> list[Object]:
    labels = {"k8s-app": "flannel"}
    network = {"Network": options.pod_range, "Backend": {"Type": "vxlan" if options.vxlan else "host-gw"}}
    volumes = {
        "/etc/kube-flannel": {"name": "config", "configMap": {"name": "flannel"}},
        "/run/flannel": {"name": "run", "hostPath": {"path": "/run/flannel"}},
        "/run/xtables.lock": {"name": "lock", "hostPath": {"path": "/run/xtables.lock", "type": "FileOrCreate"}},
    }
    fields = {"POD_NAME": "metadata.name", "POD_NAMESPACE": "metadata.namespace", "NODE_ADDRESS": "status.hostIP"}
    container = {
        "name": "flannel",
        "image": options.image(IMAGE),
        "command": ["/opt/bin/flanneld", "--ip-masq", "--kube-subnet-mgr", "--iface=$(NODE_ADDRESS)"],
        "env": [{"name": name, "valueFrom": {"fieldRef": {"fieldPath": path}}} for name, path in fields.items()],
        "resources": {"requests": {"cpu": "100m", "memory": "50Mi"}},
        "securityContext": {"capabilities": {"add": ["NET_ADMIN", "NET_RAW"]}},
        "volumeMounts": [{"name": volume["name"], "mountPath": path} for path, volume in volumes.items()],
    }
    pod = {
        "hostNetwork": True,
        "serviceAccountName": "flannel",
        "priorityClassName": "system-node-critical",
        "tolerations": [{"operator": "Exists"}],
        "containers": [container],
        "volumes": list(volumes.values()),
    }
    rules = [rule("", "pods", verbs="get"), rule("", "nodes"), rule("", "nodes/status", verbs="patch")]
    daemons = {"selector": {"matchLabels": labels}, "template": {"metadata": {"labels": labels}, "spec": pod}}
    return [
        *role("moorage:flannel", rules, {"kind": "ServiceAccount", "name": "flannel", "namespace": "kube-system"}),
        in_kube_system("v1", "ServiceAccount", "flannel", labels),
        in_kube_system("v1", "ConfigMap", "flannel", labels, data={"net-conf.json": json.dumps(network)}),
        in_kube_system("apps/v1", "DaemonSet", "flannel", labels, spec=daemons),
    ]
