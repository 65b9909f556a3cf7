"""Kubernetes' cluster-autoscaler, set up to call Moorage through its provider `externalgrpc`."""

import hashlib
import json

from moorage.model.credentials import KeyPair
from moorage.nodes.description import CONTROL_PLANE
from moorage.nodes.kubernetes.addons import Object, binding, in_kube_system, role, rule, served_by

NAME = "cluster-autoscaler"
_FOLDER, _PORT = "/etc/moorage", 8085
_READS = {
    "": ("namespaces", "pods", "services", "replicationcontrollers", "persistentvolumeclaims", "persistentvolumes"),
    "apps": ("daemonsets", "replicasets", "statefulsets"),
    "batch": ("jobs", "cronjobs"),
    "policy": ("poddisruptionbudgets",),
    "storage.k8s.io": ("storageclasses", "csinodes", "csidrivers", "csistoragecapacities", "volumeattachments"),
    "resource.k8s.io": ("deviceclasses", "resourceclaims", "resourceslices"),
}


def objects(*, address: str, ca: str, own: KeyPair, program: str | None, image: str, idle_seconds: int) -> list[Object]:
    """`address` is Moorage's, with its port. `program` is a path on the nodes; without one, they pull `image`."""
    labels, account = {"k8s-app": NAME}, {"kind": "ServiceAccount", "name": NAME, "namespace": "kube-system"}
    rights = [
        *(rule(group, *resources) for group, resources in _READS.items()),
        rule("", "nodes", verbs="get list watch update"),
        rule("", "pods/eviction", verbs="create"),
        rule("", "events", verbs="create patch"),
    ]
    status = [
        rule("", "configmaps", verbs="create list watch"),
        rule("", "configmaps", verbs="get update delete") | {"resourceNames": [f"{NAME}-status"]},
    ]
    bound = binding(NAME, NAME, account, "Role")
    paths = {name: f"{_FOLDER}/{name}" for name in ("cacert", "cert", "key")}
    config = json.dumps({"address": address, "grpc_timeout": "30s", **paths})
    files = {"config": config, "cacert": ca, "cert": own.certificate, "key": own.key}
    flags = [
        "--cloud-provider=externalgrpc",
        f"--cloud-config={_FOLDER}/config",
        "--leader-elect=false",
        "--enforce-node-group-min-size=true",
        *(f"--scale-down-{name}={idle_seconds}s" for name in ("unneeded-time", "delay-after-add")),
        f"--unremovable-node-recheck-timeout={min(idle_seconds, 300)}s",
        # CoreDNS may run anywhere, and would otherwise keep its node for ever.
        "--skip-nodes-with-system-pods=false",
    ]
    deployment = served_by(NAME, program, image, flags, {"path": "/health-check", "port": _PORT})
    deployment["spec"]["strategy"] = {"type": "Recreate"}
    template = deployment["spec"]["template"]
    template["metadata"] = {**template["metadata"], "annotations": {"moorage/config": _digest(files)}}
    # It must outlast the last worker.
    template["spec"]["nodeSelector"] = {CONTROL_PLANE: ""}
    template["spec"]["volumes"].append({"name": "moorage", "secret": {"secretName": NAME}})
    (container,) = template["spec"]["containers"]
    container["command"] = [f"/{NAME}"]
    container["volumeMounts"].append({"name": "moorage", "mountPath": _FOLDER, "readOnly": True})
    return [
        in_kube_system("v1", "ServiceAccount", NAME, labels),
        *role(NAME, rights, account),
        in_kube_system(bound["apiVersion"], "Role", NAME, labels, rules=status),
        bound | in_kube_system(bound["apiVersion"], "RoleBinding", NAME, labels),
        in_kube_system("v1", "Secret", NAME, labels, stringData=files),
        deployment,
    ]


def _digest(files: dict[str, str]) -> str:
    """It reads them only as it starts."""
    return hashlib.sha256(json.dumps(files).encode()).hexdigest()[:16]
