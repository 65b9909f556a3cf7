"""A cluster's cluster-autoscaler. It runs in the management cluster, so that the cluster holds no key to that."""

import logging
from typing import Any

from moorage.drivers.cluster_api import names, options
from moorage.drivers.cluster_api.cache import Objects
from moorage.drivers.cluster_api.management import Management
from moorage.drivers.contract import Cluster
from moorage.drivers.openstack import releases
from moorage.kube.api import KNOWN, Resource
from moorage.kube.objects import Object, dig

log = logging.getLogger(__name__)
_RBAC = "rbac.authorization.k8s.io"
_RESOURCES = (
    KNOWN["ServiceAccount"],
    Resource(f"{_RBAC}/v1", "Role", "roles"),
    Resource(f"{_RBAC}/v1", "RoleBinding", "rolebindings"),
    KNOWN["Deployment"],
)
# On the cloud's Secret. These kinds are not watched, since a site that runs no autoscaler need not let us see them.
_WRITTEN = "moorage/autoscaler"
_KUBECONFIG = "/etc/autoscaler"


def denied(management: Management) -> list[str]:
    """The rights that deploying one takes, and Moorage lacks. Nobody may grant a right that they do not hold."""
    needs = [(verb, resource) for resource in _RESOURCES for verb in ("create", "patch", "delete")]
    scale = Resource(f"{names.CORE}/v1beta2", "MachineDeployment", "machinedeployments")
    return management.denied([*needs, ("update", scale)])


def ensure(management: Management, objects: Objects, cluster: Cluster, image: str) -> None:
    secret = objects.get("Secret", names.of_cloud_secret(cluster))
    whole = objects.get("Cluster", names.of_cluster(cluster))
    if not any(options.autoscaler_bounds(group) for group in cluster.nodegroups if not group.status.deleting):
        remove(management, objects, cluster)
    elif secret and whole:
        items = as_objects(cluster, image)
        if dig(secret, "metadata", "annotations", _WRITTEN) == (digest := names.digest(items)):
            return
        if lacking := denied(management):
            log.warning("The cluster %s gets no autoscaler: Moorage may not %s", cluster.uuid, ", ".join(lacking))
            return
        owner = {key: whole[key] for key in ("apiVersion", "kind")} | {
            key: whole["metadata"][key] for key in ("name", "uid")
        }
        for resource, item in zip(_RESOURCES, items, strict=True):
            management.apply_unwatched(resource, {**item, "metadata": {**item["metadata"], "ownerReferences": [owner]}})
        management.patch(secret, {"metadata": {"annotations": {_WRITTEN: digest}}})


def remove(management: Management, objects: Objects, cluster: Cluster) -> None:
    secret = objects.get("Secret", names.of_cloud_secret(cluster))
    if dig(secret, "metadata", "annotations", _WRITTEN):
        for resource in reversed(_RESOURCES):
            management.delete_unwatched(resource, names.namespace(cluster), _name(cluster))
        management.patch(secret, {"metadata": {"annotations": {_WRITTEN: None}}})


def as_objects(cluster: Cluster, image: str) -> list[Object]:
    """`image` is the operator's to choose, never a user's: it runs beside every project's keys."""
    name, namespace, whole = _name(cluster), names.namespace(cluster), names.of_cluster(cluster)
    reading = ["get", "list", "watch"]
    scaled = ["machinedeployments", "machinedeployments/scale", "machinesets", "machines", "machinepools"]
    rules = [
        {"apiGroups": [names.CORE], "resources": scaled, "verbs": [*reading, "update", "patch"]},
        {"apiGroups": [names.INFRASTRUCTURE], "resources": ["openstackmachinetemplates"], "verbs": reading},
    ]
    container = {
        "name": "autoscaler",
        "image": f"{image}:{releases.of_autoscaler(cluster.masters.wanted_version)}",
        "command": [
            "/cluster-autoscaler",
            "--cloud-provider=clusterapi",
            f"--kubeconfig={_KUBECONFIG}/value",
            "--clusterapi-cloud-config-authoritative",
            f"--node-group-auto-discovery=clusterapi:namespace={namespace},clusterName={whole}",
        ],
        "resources": {"requests": {"cpu": "50m", "memory": "128Mi"}, "limits": {"memory": "1Gi"}},
        "securityContext": {"allowPrivilegeEscalation": False, "capabilities": {"drop": ["ALL"]}},
        "volumeMounts": [{"name": "kubeconfig", "mountPath": _KUBECONFIG, "readOnly": True}],
    }
    pod = {
        "serviceAccountName": name,
        "securityContext": {"runAsNonRoot": True, "runAsUser": 65534, "seccompProfile": {"type": "RuntimeDefault"}},
        "containers": [container],
        "volumes": [{"name": "kubeconfig", "secret": {"secretName": f"{whole}-kubeconfig"}}],
    }
    selected = {_WRITTEN: whole}
    bodies: tuple[dict[str, Any], ...] = (
        {},
        {"rules": rules},
        {
            "roleRef": {"apiGroup": _RBAC, "kind": "Role", "name": name},
            "subjects": [{"kind": "ServiceAccount", "name": name, "namespace": namespace}],
        },
        {"spec": {"selector": {"matchLabels": selected}, "template": {"metadata": {"labels": selected}, "spec": pod}}},
    )
    return [
        names.new_object(resource.api_version, resource.kind, name, cluster, None, **body)
        for resource, body in zip(_RESOURCES, bodies, strict=True)
    ]


def _name(cluster: Cluster) -> str:
    return f"{names.of_cluster(cluster)}-autoscaler"
