"""Empties a node by eviction, so that no PodDisruptionBudget is overridden."""

import asyncio
from collections.abc import Callable
from typing import Any

import httpx2
from lightkube import ApiError, AsyncClient
from lightkube.models.meta_v1 import ObjectMeta
from lightkube.resources.core_v1 import Pod

_LEAVING_PAUSE, _REFUSED_PAUSE = 0.2, 2.0


async def drain(client: AsyncClient, node: str, report: Callable[[str | None], None]) -> None:
    """Reports what it is waiting for, and None once the node is empty."""
    while True:
        try:
            listing = client.list(Pod, namespace="*", fields={"spec.nodeName": node})
            pods = [pod async for pod in listing if _must_leave(pod)]
            if not pods:
                return report(None)
            refusals = [refusal for pod in pods if (refusal := await _evict(client, pod, node))]
            report(refusals[0] if refusals else f"the pod {_name(pods[0])} to leave {node}")
            await asyncio.sleep(_REFUSED_PAUSE if refusals else _LEAVING_PAUSE)
        except (ApiError, httpx2.HTTPError, OSError):
            report(f"the Kubernetes API to list the pods on {node}")
            await asyncio.sleep(_REFUSED_PAUSE)


def _must_leave(pod: Any) -> bool:
    """A DaemonSet would put its pod straight back, and a static pod belongs to the node."""
    owners = {owner.kind for owner in pod.metadata.ownerReferences or () if owner.controller}
    return not owners & {"DaemonSet", "Node"}


async def _evict(client: AsyncClient, pod: Any, node: str) -> str | None:
    if pod.metadata.deletionTimestamp:
        return None
    place = {"name": pod.metadata.name, "namespace": pod.metadata.namespace}
    try:
        await client.create(Pod.Eviction(metadata=ObjectMeta(**place)), **place)
    except ApiError as error:
        if error.status.code == 404:
            return None
        causes = error.status.details and error.status.details.causes
        return f"the pod {_name(pod)} to leave {node} ({causes[0].message if causes else error.status.message})"
    return None


def _name(pod: Any) -> str:
    return f"{pod.metadata.namespace}/{pod.metadata.name}"
