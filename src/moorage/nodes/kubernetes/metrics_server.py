"""metrics-server, which `kubectl top` and the pod autoscalers read."""

from moorage.nodes.kubernetes.addons import Object, binding, in_kube_system, role, rule, served_by

NAME = "metrics-server"
IMAGE = "registry.k8s.io/metrics-server/metrics-server:v0.8.0"
_PORT = 10250
_FLAGS = (
    f"--secure-port={_PORT}",
    "--cert-dir=/tmp",
    "--kubelet-preferred-address-types=InternalIP",
    "--metric-resolution=15s",
)


def objects(program: str | None) -> list[Object]:
    """`program` is its path on the nodes. Without one, they pull its image."""
    labels, account = {"k8s-app": NAME}, {"kind": "ServiceAccount", "name": NAME, "namespace": "kube-system"}
    reading = [rule("", "nodes/metrics", verbs="get"), rule("", "pods", "nodes")]
    viewing, _ = role("system:aggregated-metrics-reader", [rule("metrics.k8s.io", "pods", "nodes")], account)
    viewing["metadata"]["labels"] = {"rbac.authorization.k8s.io/aggregate-to-view": "true"}
    reader = binding(f"{NAME}-auth-reader", "extension-apiserver-authentication-reader", account, "Role")
    api = {
        "apiVersion": "apiregistration.k8s.io/v1",
        "kind": "APIService",
        "metadata": {"name": "v1beta1.metrics.k8s.io"},
        "spec": {
            "group": "metrics.k8s.io",
            "version": "v1beta1",
            "groupPriorityMinimum": 100,
            "versionPriority": 100,
            # It makes its own certificate as it starts.
            "insecureSkipTLSVerify": True,
            "service": {"name": NAME, "namespace": "kube-system"},
        },
    }
    service = {"selector": labels, "ports": [{"name": "https", "port": 443, "targetPort": _PORT}]}
    return [
        in_kube_system("v1", "ServiceAccount", NAME, labels),
        *role(f"system:{NAME}", reading, account),
        viewing,
        binding(f"{NAME}:system:auth-delegator", "system:auth-delegator", account),
        reader | in_kube_system(reader["apiVersion"], "RoleBinding", f"{NAME}-auth-reader", labels),
        in_kube_system("v1", "Service", NAME, labels, spec=service),
        api,
        served_by(NAME, program, IMAGE, _FLAGS, {"path": "/readyz", "port": _PORT, "scheme": "HTTPS"}),
    ]
