"""Whether Kubernetes objects are ready, judged from their plain JSON."""

from collections.abc import Mapping
from typing import Any

Object = Mapping[str, Any]
_NOT_READY_TAINTS = ("node.kubernetes.io/not-ready", "node.kubernetes.io/unreachable")


def deployment_is_ready(deployment: Object) -> bool:
    status, wanted = deployment.get("status", {}), deployment["spec"].get("replicas", 1)
    counts = (status.get(name, 0) for name in ("replicas", "updatedReplicas", "availableReplicas"))
    is_current = status.get("observedGeneration", 0) >= deployment["metadata"]["generation"]
    return bool(is_current and all(count == wanted for count in counts))


def node_obstacle(node: Object) -> str | None:
    conditions = {item["type"]: item for item in node.get("status", {}).get("conditions", [])}
    ready = conditions.get("Ready", {})
    if ready.get("status") != "True":
        return str(ready.get("message", "it has not reported yet"))
    # The scheduler goes by the taint, which outlasts the condition.
    for taint in node.get("spec", {}).get("taints", []):
        if taint["key"] in _NOT_READY_TAINTS:
            return f"it is tainted {taint['key']}"
    return None
