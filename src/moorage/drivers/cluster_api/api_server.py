"""What a master needs for the API server's optional parts: the audit log, and Keystone's tokens."""

import json
from dataclasses import dataclass, field
from typing import Any

from moorage.drivers.cluster_api.options import Node

_FOLDER = "/etc/kubernetes/moorage"
_PKI = "/etc/kubernetes/pki"
_AUDIT_FOLDER = "/var/log/kubernetes/audit"
_WEBHOOK = "127.0.0.1:8443"
_WEBHOOK_IMAGES = "registry.k8s.io/provider-os"
_PROJECT = "alpha.kubernetes.io/identity/project/id"
_AUDIT_POLICY = {
    "apiVersion": "audit.k8s.io/v1",
    "kind": "Policy",
    "omitStages": ["RequestReceived"],
    "rules": [
        {"level": "None", "nonResourceURLs": ["/healthz*", "/livez*", "/readyz*", "/version"]},
        {"level": "None", "resources": [{"group": "coordination.k8s.io", "resources": ["leases"]}]},
        # Never a body, which may be a Secret's.
        {"level": "Metadata"},
    ],
}


@dataclass(frozen=True, kw_only=True)
class Keystone:
    auth_url: str
    ca: str
    project_id: str
    release: str


@dataclass
class Extras:
    flags: dict[str, str] = field(default_factory=dict)
    files: dict[str, str] = field(default_factory=dict)
    volumes: list[dict[str, Any]] = field(default_factory=list)
    certificate_names: list[str] = field(default_factory=list)
    last_commands: list[str] = field(default_factory=list)

    def file(self, name: str, document: object) -> str:
        # Indented, so that no two braces meet: cloud-init reads all this as a Jinja template.
        self.files[path := f"{_FOLDER}/{name}"] = json.dumps(document, indent=1)
        return path


def extras(node: Node, keystone: Keystone) -> Extras:
    found = Extras()
    if node.audit_flags:
        found.flags |= node.audit_flags
        found.flags["audit-policy-file"] = found.file("audit-policy.json", _AUDIT_POLICY)
        found.flags["audit-log-path"] = f"{_AUDIT_FOLDER}/audit.log"
        found.volumes.append(_volume("audit", _AUDIT_FOLDER, read_only=False))
    if node.keystone_auth:
        _add_keystone(found, keystone, node.image_repository or _WEBHOOK_IMAGES)
    if found.files:
        found.volumes.append(_volume("moorage", _FOLDER, read_only=True))
    return found


def _add_keystone(found: Extras, keystone: Keystone, images: str) -> None:
    server = {"server": f"https://{_WEBHOOK}/webhook", "certificate-authority": f"{_PKI}/ca.crt"}
    kubeconfig = found.file(
        "keystone.kubeconfig",
        {
            "apiVersion": "v1",
            "kind": "Config",
            "clusters": [{"name": "keystone", "cluster": server}],
            "users": [{"name": "keystone"}],
            "contexts": [{"name": "keystone", "context": {"cluster": "keystone", "user": "keystone"}}],
            "current-context": "keystone",
        },
    )
    webhook = {
        "timeout": "5s",
        "subjectAccessReviewVersion": "v1beta1",
        "matchConditionSubjectAccessReviewVersion": "v1",
        "failurePolicy": "NoOpinion",
        "connectionInfo": {"type": "KubeConfigFile", "kubeConfigFile": kubeconfig},
        # Nobody else is asked about, so kubeadm and the controllers work while the webhook is down.
        "matchConditions": [{"expression": f'has(request.extra) && "{_PROJECT}" in request.extra'}],
    }
    authorizers = [{"type": "Node", "name": "node"}, {"type": "RBAC", "name": "rbac"}]
    found.flags["authentication-token-webhook-config-file"] = kubeconfig
    found.flags["authorization-config"] = found.file(
        "authorization.json",
        {
            "apiVersion": "apiserver.config.k8s.io/v1beta1",
            "kind": "AuthorizationConfiguration",
            "authorizers": [*authorizers, {"type": "Webhook", "name": "keystone", "webhook": webhook}],
        },
    )
    found.certificate_names.append(_WEBHOOK.partition(":")[0])
    # kubeadm wants that folder empty.
    pod = found.file("keystone-auth.json", _webhook_pod(found, keystone, images))
    found.last_commands.append(f"cp {pod} /etc/kubernetes/manifests/")


def _webhook_pod(found: Extras, keystone: Keystone, images: str) -> dict[str, Any]:
    """The project's members may do anything, as they could with a certificate from Moorage. RBAC decides for others."""
    members = {"projects": [keystone.project_id], "roles": ["member"]}
    policy = [{"users": members, "resource_permissions": {"*/*": ["*"]}}]
    flags = {
        "listen": _WEBHOOK,
        "tls-cert-file": f"{_PKI}/apiserver.crt",
        "tls-private-key-file": f"{_PKI}/apiserver.key",
        "keystone-url": keystone.auth_url,
        "keystone-policy-file": found.file("keystone-policy.json", policy),
    }
    if keystone.ca:
        found.files[flags.setdefault("keystone-ca-file", f"{_FOLDER}/keystone-ca.crt")] = keystone.ca
    mounted = {"moorage": _FOLDER, "certificate": flags["tls-cert-file"], "key": flags["tls-private-key-file"]}
    container = {
        "name": "keystone-auth",
        "image": f"{images}/k8s-keystone-auth:{keystone.release}",
        "command": ["/bin/k8s-keystone-auth", *(f"--{name}={value}" for name, value in flags.items())],
        "securityContext": {"runAsUser": 0, "readOnlyRootFilesystem": True, "capabilities": {"drop": ["ALL"]}},
        "volumeMounts": [{"name": name, "mountPath": path, "readOnly": True} for name, path in mounted.items()],
    }
    return {
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": {"name": "keystone-auth", "namespace": "kube-system"},
        "spec": {
            "hostNetwork": True,
            "priorityClassName": "system-cluster-critical",
            "containers": [container],
            "volumes": [{"name": name, "hostPath": {"path": path}} for name, path in mounted.items()],
        },
    }


def _volume(name: str, path: str, *, read_only: bool) -> dict[str, Any]:
    return {"name": name, "hostPath": path, "mountPath": path, "readOnly": read_only, "pathType": "DirectoryOrCreate"}
