"""Empties nodes by eviction, so that no PodDisruptionBudget is overridden."""

import asyncio
import logging
import time
from collections.abc import Callable, Collection

from moorage.kube import pods
from moorage.kube.api import KNOWN, Api, KubeError
from moorage.kube.objects import Object, condition, dig
from moorage.model.errors import MoorageError

log = logging.getLogger(__name__)
_LEAVING_PAUSE, _REFUSED_PAUSE = 0.2, 1.0
_LAST_POD_PATIENCE = 60


class Drainer:
    def __init__(self, api: Api) -> None:
        self._api = api
        # Two nodes must not each give up one of a workload's last two pods.
        self._deciding = asyncio.Lock()
        self._spared_since: dict[str, float] = {}

    async def pods_with_data(self, node: str, claims: Collection[str]) -> list[str]:
        """`claims` are those on the node's disk."""
        found = await self._pods_on(node)
        return [pods.name(pod) for pod in found if pods.own_data(pod) or set(pods.claims(pod)) & set(claims)]

    async def drain(self, node: str, report: Callable[[str | None], None]) -> None:
        """Reports what it is waiting for, and None once the node is empty."""
        at_first: set[str] | None = None
        while True:
            try:
                async with self._deciding:
                    found = await self._pods_on(node)
                    at_first = {pod["metadata"]["uid"] for pod in found} if at_first is None else at_first
                    # One that a cordon cannot keep away is evicted once. Its successor goes with the node.
                    remaining = [
                        pod for pod in found if pod["metadata"]["uid"] in at_first or not pods.ignores_cordon(pod)
                    ]
                    if not remaining:
                        return report(None)
                    neighbours: dict[str, list[Object]] = {}
                    held = [reason for pod in remaining if (reason := await self._evict(pod, node, neighbours))]
                report(held[0] if held else f"the pod {pods.name(remaining[0])} to leave {node}")
                await asyncio.sleep(_REFUSED_PAUSE if held else _LEAVING_PAUSE)
            except Exception as error:
                if not isinstance(error, MoorageError):
                    log.exception("The drain of %s has met a fault; trying again", node)
                report(f"the Kubernetes API to list the pods on {node}")
                await asyncio.sleep(_REFUSED_PAUSE)

    async def _pods_on(self, node: str) -> list[Object]:
        found, _ = await self._api.listing(KNOWN["Pod"], fieldSelector=f"spec.nodeName={node}")
        return list(filter(pods.must_leave, found))

    async def _evict(self, pod: Object, node: str, neighbours: dict[str, list[Object]]) -> str | None:
        """Why it stays for now. `neighbours` remembers each namespace's pods until one has been evicted."""
        place = {key: pod["metadata"][key] for key in ("namespace", "name")}
        if pod["metadata"].get("deletionTimestamp"):
            return None
        if pods.controller(pod) and pods.is_serving(pod):
            if place["namespace"] not in neighbours:
                neighbours[place["namespace"]], _ = await self._api.listing(KNOWN["Pod"], place["namespace"])
            if self._is_last_to_serve(pod, neighbours[place["namespace"]]):
                return f"another pod to be ready before {pods.name(pod)} leaves {node}"
        eviction = {"apiVersion": "policy/v1", "kind": "Eviction", "metadata": place}
        try:
            await self._api.send("POST", f"{KNOWN['Pod'].path(**place)}/eviction", eviction)
        except KubeError as error:
            if error.status != 404:
                return f"the pod {pods.name(pod)} to leave {node} ({error.cause})"
        for other in neighbours.get(place["namespace"], ()):
            if other["metadata"]["uid"] == pod["metadata"]["uid"]:
                other["metadata"]["deletionTimestamp"] = "now"
        return None

    def _is_last_to_serve(self, pod: Object, neighbours: list[Object]) -> bool:
        """Most workloads have no budget. One of several replicas still gets a minute to have another ready."""
        siblings = [
            other
            for other in neighbours
            if pods.controller(other) == pods.controller(pod)
            and other["metadata"]["uid"] != pod["metadata"]["uid"]
            and dig(other, "status", "phase") in ("Pending", "Running")
        ]
        has_nowhere_to_go = any(condition(other, "PodScheduled").get("status") == "False" for other in siblings)
        if not siblings or has_nowhere_to_go or any(map(pods.is_serving, siblings)):
            return False
        since = self._spared_since.setdefault(pod["metadata"]["uid"], time.monotonic())
        return time.monotonic() - since < _LAST_POD_PATIENCE
