"""Enforces NetworkPolicy on one node. Until the cluster has a policy, it watches nothing else and adds no rule."""

import threading
import time

from moorage.drivers.local.runtime import daemon, policy_rules
from moorage.drivers.local.runtime.kube import Api, Informer, Object

_GATHER_SECONDS = 0.05


def enforce(api: Api, pod_range: str) -> None:
    changed = threading.Event()
    policies = Informer(api, "/apis/networking.k8s.io/v1/networkpolicies?", changed)
    pods = namespaces = applied = None
    while changed.wait():
        time.sleep(_GATHER_SECONDS)
        changed.clear()
        found = policies.items()
        if found and not (pods and namespaces):
            pods = Informer(api, "/api/v1/pods?", changed, policy_rules.Pod.of)
            namespaces = Informer(api, "/api/v1/namespaces?", changed, _labelled)
        if found and pods and namespaces:
            if not (pods.has_listed and namespaces.has_listed):
                continue
            lines = policy_rules.ruleset(found, pods.items(), dict(namespaces.items()), pod_range)
        else:
            for informer in filter(None, (pods, namespaces)):
                informer.stop()
            pods = namespaces = None
            lines = policy_rules.ruleset([], [], {}, pod_range)
        if lines != applied:
            daemon.run_batch(["nft", "-f", "-"], lines)
            applied = lines


def _labelled(namespace: Object) -> tuple[str, policy_rules.Labels]:
    return namespace["metadata"]["name"], namespace["metadata"].get("labels", {})
