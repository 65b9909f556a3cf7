"""What a new Kubernetes cluster on a cloud holds: flannel and CoreDNS."""

import json
from collections.abc import Mapping
from typing import Any

from moorage.drivers.heat import values
from moorage.drivers.heat.engines.base import Site
from moorage.drivers.kubernetes import addons as shared
from moorage.drivers.kubernetes.addons import Object

PAUSE = "registry.k8s.io/pause:3.10"
COREDNS = "registry.k8s.io/coredns/coredns:v1.12.1"
FLANNEL = "ghcr.io/flannel-io/flannel:v0.27.4"


def image(parameters: Mapping[str, Any], reference: str) -> str:
    prefix = parameters.get("container_infra_prefix")
    return prefix + reference.rpartition("/")[2] if prefix else reference


def objects(site: Site) -> list[Object]:
    dns = shared.dns(
        masters=site.target.cluster.master_count,
        forward=True,
        image=image(site.parameters, COREDNS),
        api=(site.inner_api_host, site.api_port),
    )
    return [*dns, *_flannel(site), shared.kubelet_api()]


def _flannel(site: Site) -> list[Object]:
    parameters, labels = site.parameters, {"k8s-app": "flannel"}
    backend = "vxlan" if values.boolean(parameters["flannel_use_vxlan"]) else "host-gw"
    network = {"Network": parameters["flannel_network_cidr"], "Backend": {"Type": backend}}
    volumes = {
        "/etc/kube-flannel": {"name": "config", "configMap": {"name": "flannel"}},
        "/run/flannel": {"name": "run", "hostPath": {"path": "/run/flannel"}},
        "/run/xtables.lock": {"name": "lock", "hostPath": {"path": "/run/xtables.lock", "type": "FileOrCreate"}},
    }
    own = {"POD_NAME": "metadata.name", "POD_NAMESPACE": "metadata.namespace", "NODE_ADDRESS": "status.hostIP"}
    container = {
        "name": "flannel",
        "image": image(parameters, FLANNEL),
        "command": ["/opt/bin/flanneld", "--ip-masq", "--kube-subnet-mgr", "--iface=$(NODE_ADDRESS)"],
        "env": [{"name": name, "valueFrom": {"fieldRef": {"fieldPath": path}}} for name, path in own.items()],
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
    rules = [
        {"apiGroups": [""], "resources": ["pods"], "verbs": ["get"]},
        {"apiGroups": [""], "resources": ["nodes"], "verbs": ["get", "list", "watch"]},
        {"apiGroups": [""], "resources": ["nodes/status"], "verbs": ["patch"]},
    ]
    daemons = {"selector": {"matchLabels": labels}, "template": {"metadata": {"labels": labels}, "spec": pod}}
    return [
        *shared.role(
            "moorage:flannel", rules, {"kind": "ServiceAccount", "name": "flannel", "namespace": "kube-system"}
        ),
        shared.in_kube_system("v1", "ServiceAccount", "flannel", labels),
        shared.in_kube_system("v1", "ConfigMap", "flannel", labels, data={"net-conf.json": json.dumps(network)}),
        shared.in_kube_system("apps/v1", "DaemonSet", "flannel", labels, spec=daemons),
    ]
