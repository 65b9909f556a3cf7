"""One-off reads of a cluster: for its health, or for what would stop an upgrade."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence

from moorage.kube import background, nodes, pods
from moorage.kube.api import KNOWN, Api, ask, explain
from moorage.kube.connection import Access
from moorage.kube.objects import Object, dig
from moorage.model.errors import MoorageError
from moorage.model.observation import KubeView
from moorage.reconcile.upgrade import Hazard, Inspection

_HEALTH_SECONDS, _INSPECTION_SECONDS = 10, 45


def probe(access: Access) -> KubeView:
    async def read(api: Api) -> KubeView:
        found, _ = await api.listing(KNOWN["Node"], resourceVersion="0")
        await api.send("GET", "/readyz")
        return KubeView(nodes={node["metadata"]["name"]: nodes.view(node, ()) for node in found})

    try:
        return background.run(ask(access, read, _HEALTH_SECONDS))
    except MoorageError as error:
        return KubeView(api_error=explain(error))


def inspect(access: Access, masters: int) -> Inspection:
    async def read(api: Api) -> Inspection:
        kinds = ("Node", "PersistentVolume", "Pod", "PodDisruptionBudget")
        found, volumes, all_pods, budgets = [(await api.listing(KNOWN[kind]))[0] for kind in kinds]
        running = [pod for pod in all_pods if pods.must_leave(pod) and dig(pod, "status", "phase") == "Running"]
        return Inspection(
            view=KubeView(nodes={node["metadata"]["name"]: nodes.view(node, volumes) for node in found}),
            strict_budgets=list(strict_budgets(budgets, running)),
            fragile_pods=[*_fragile(running), *_set_by_hand(found)],
            deprecated_apis=await _ask_every_server(access, masters),
        )

    try:
        return background.run(ask(access, read, _INSPECTION_SECONDS))
    except MoorageError as error:
        return Inspection(view=KubeView(api_error=f"its Kubernetes API fails ({explain(error)})"))


def strict_budgets(budgets: Sequence[Object], running: Sequence[Object]) -> Iterator[Hazard]:
    """Those that allow no eviction even when every pod is healthy."""
    covering = defaultdict(list)
    for budget in budgets:
        namespace, spec = budget["metadata"]["namespace"], budget["spec"]
        chosen = [
            pod
            for pod in running
            if pod["metadata"]["namespace"] == namespace and pods.is_selected(pod, spec.get("selector"))
        ]
        for pod in chosen:
            covering[pods.name(pod), pod["spec"]["nodeName"]].append(budget["metadata"]["name"])
        count = max(len(chosen), dig(budget, "status", "expectedPods", default=0))
        if _allowed(spec, count) <= 0:
            rule = next(f"{key} {spec[key]}" for key in ("maxUnavailable", "minAvailable") if key in spec)
            message = f"The disruption budget {pods.name(budget)} can never allow a drain: {rule}, of {count} pods"
            yield Hazard(message, frozenset(pod["spec"]["nodeName"] for pod in chosen))
    for (name, node), names in covering.items():
        if len(names) > 1:
            message = f"The pod {name} can never be evicted, as it is under several budgets: {', '.join(names)}"
            yield Hazard(message, frozenset({node}))


def deprecated_apis(metrics: str) -> dict[str, str]:
    found = {}
    for match in re.finditer(r"^apiserver_requested_deprecated_apis\{(.*)\} 1", metrics, re.MULTILINE):
        labels = dict(re.findall(r'(\w+)="([^"]*)"', match[1]))
        if labels.get("removed_release"):
            api = "/".join(filter(None, (labels.get(key) for key in ("group", "version", "resource"))))
            found[api] = labels["removed_release"]
    return found


def _allowed(spec: Object, count: int) -> int:
    def amount(value: int | str) -> int:
        return value if isinstance(value, int) else -(-int(value.removesuffix("%")) * count // 100)

    if "maxUnavailable" in spec:
        return amount(spec["maxUnavailable"])
    return count - amount(spec["minAvailable"]) if "minAvailable" in spec else 1


def _fragile(running: Sequence[Object]) -> Iterator[Hazard]:
    for pod in running:
        node = pod["spec"]["nodeName"]
        if kinds := pods.own_data(pod):
            yield Hazard(f"The pod {pods.name(pod)} loses its {' and '.join(kinds)} data on {node}", frozenset({node}))
        if not pods.controller(pod):
            yield Hazard(f"The pod {pods.name(pod)} has no controller to make it again", frozenset({node}))


def _set_by_hand(found: Sequence[Object]) -> Iterator[Hazard]:
    for node in found:
        if lost := nodes.set_by_hand(node):
            name, advice = node["metadata"]["name"], "its node group's node_labels and node_taints would last"
            yield Hazard(f"The node {name} loses what was set by hand: {', '.join(lost)}; {advice}", frozenset({name}))


async def _ask_every_server(access: Access, masters: int) -> dict[str, str]:
    """Each API server counts only its own callers, and the balancer chooses one for each connection."""
    found: dict[str, str] = {}
    servers = set()
    for _ in range(5 * masters):
        metrics: str = await ask(access, lambda api: api.send("GET", "/metrics"), _INSPECTION_SECONDS)
        found |= deprecated_apis(metrics)
        servers.add(metrics.partition("\nprocess_start_time_seconds ")[2].partition("\n")[0])
        if len(servers) >= masters:
            break
    return found
