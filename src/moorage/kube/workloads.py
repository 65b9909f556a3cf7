"""Whether an object is ready, as strictly as `kubectl rollout status` judges, and if not, why."""

from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple

from moorage.kube.objects import Object, condition, dig
from moorage.model.errors import InvalidError
from moorage.model.images import full_image_name


class Demand(NamedTuple):
    min_ready: int | str = "100%"
    on_delete: str = "ignore"
    """For pods that wait for someone to delete them before they are updated: ignore, await or refuse."""


class Obstacle(NamedTuple):
    reason: str
    is_final: bool = False


def obstacle(item: Object, demand: Demand) -> Obstacle | None:
    if dig(item, "metadata", "deletionTimestamp") and item["kind"] != "Job":
        return Obstacle("it is being deleted")
    return _JUDGES[item["kind"]](item, demand)


def needed(min_ready: int | str, replicas: int) -> int:
    """A percentage is rounded up, in whole numbers: 28% of 25 is 7."""
    if isinstance(min_ready, int):
        return min_ready if replicas else 0
    return -(-int(min_ready.removesuffix("%")) * replicas // 100)


def is_replaced(pod: Object) -> bool:
    """It has been evicted or is going, or has failed where a controller makes another."""
    has_failed = dig(pod, "status", "phase") == "Failed"
    is_evicted = dig(pod, "status", "reason") == "Evicted" or condition(pod, "DisruptionTarget").get("status") == "True"
    return bool(
        dig(pod, "metadata", "deletionTimestamp")
        or (has_failed and (is_evicted or dig(pod, "metadata", "ownerReferences")))
    )


def _deployment(item: Object, demand: Demand) -> Obstacle | None:
    if dig(item, "spec", "paused"):  # Its rollout cannot go on, and Helm passes it too.
        return None
    if not _is_observed(item):
        return _UNOBSERVED
    if (progress := condition(item, "Progressing")).get("reason") == "ProgressDeadlineExceeded":
        return Obstacle(f"its progress deadline has passed ({progress.get('message')})", is_final=True)
    wanted, updated = dig(item, "spec", "replicas", default=1), _count(item, "updatedReplicas")
    if (failure := condition(item, "ReplicaFailure")).get("status") == "True" and updated < wanted:
        return Obstacle(f"its pods cannot be made ({failure.get('message')})")
    old = _count(item, "replicas") - updated
    # Old replicas are among the available ones, so they count against those.
    short = _shortfall(demand, wanted, updated, max(0, _count(item, "availableReplicas") - old))
    if not short and old > 0 and needed(demand.min_ready, wanted) >= wanted:
        return Obstacle(f"{old} old replicas are still there")
    return short


def _daemon_set(item: Object, demand: Demand) -> Obstacle | None:
    wanted, updated = _count(item, "desiredNumberScheduled"), _count(item, "updatedNumberScheduled")
    made = _count(item, "currentNumberScheduled")
    return _rollout(item, demand, wanted, updated, _count(item, "numberAvailable"), outdated=made - updated)


def _stateful_set(item: Object, demand: Demand) -> Obstacle | None:
    wanted = dig(item, "spec", "replicas", default=1)
    updated, made = _count(item, "updatedReplicas"), _count(item, "replicas")
    held_back = dig(item, "spec", "updateStrategy", "rollingUpdate", "partition", default=0)
    ready = dig(item, "status", "availableReplicas", default=_count(item, "readyReplicas"))
    short = _rollout(item, demand, wanted, updated + held_back, ready, outdated=made - updated)
    return short or (Obstacle(f"{made - wanted} surplus replicas are still there") if made > wanted else None)


def _rollout(item: Object, demand: Demand, wanted: int, updated: int, ready: int, *, outdated: int) -> Obstacle | None:
    if not _is_observed(item):
        return _UNOBSERVED
    if dig(item, "spec", "updateStrategy", "type") == "OnDelete" and demand.on_delete != "await":
        if outdated > 0 and demand.on_delete == "refuse":
            advice = "delete them, or set allow_async_updates to wait until someone does"
            return Obstacle(
                f"its update strategy is OnDelete, and {outdated} pods are outdated; {advice}", is_final=True
            )
        updated = wanted
    return _shortfall(demand, wanted, updated, ready)


def _shortfall(demand: Demand, wanted: int, updated: int, ready: int) -> Obstacle | None:
    least = needed(demand.min_ready, wanted)
    if least > wanted:
        return Obstacle(f"min_ready is {least}, and it has only {wanted} replicas", is_final=True)
    if updated < wanted:
        return Obstacle(f"{updated} of {wanted} replicas are updated")
    return Obstacle(f"{ready} of the {least} replicas needed are ready") if ready < least else None


def _job(item: Object, _: Demand) -> Obstacle | None:
    for kind in ("Failed", "FailureTarget"):
        if (failure := condition(item, kind)).get("status") == "True":
            return Obstacle(f"it has failed ({failure.get('reason')}: {failure.get('message')})", is_final=True)
    done, wanted = _count(item, "succeeded"), dig(item, "spec", "completions", default=1)
    if condition(item, "Complete").get("status") == "True" or dig(item, "spec", "suspend"):
        return None
    is_counted = dig(item, "spec", "completions") is not None
    return None if is_counted and done >= wanted else Obstacle(f"{done} of {wanted} pods have succeeded")


def _pod(item: Object, _: Demand) -> Obstacle | None:
    phase = dig(item, "status", "phase", default="Pending")
    if phase == "Succeeded":
        return None
    if found := _container_obstacle(item):
        return Obstacle(found.reason, found.is_final or phase == "Failed")
    if phase == "Failed":
        return Obstacle(f"it has failed ({dig(item, 'status', 'message', default='no reason given')})", is_final=True)
    if (scheduling := condition(item, "PodScheduled")).get("status") == "False":
        return Obstacle(f"it cannot be scheduled ({scheduling.get('message')})")
    if phase != "Running" or condition(item, "Ready").get("status") != "True":
        return Obstacle("it is running, but not ready" if phase == "Running" else f"it is {phase}")
    return _stale_image(item)


def _container_obstacle(pod: Object) -> Obstacle | None:
    kinds = ("initContainerStatuses", "containerStatuses")
    for status in (item for kind in kinds for item in dig(pod, "status", kind, default=())):
        waiting, name = dig(status, "state", "waiting", default={}), status["name"]
        ended = dig(status, "state", "terminated") or dig(status, "lastState", "terminated", default={})
        if waiting.get("reason") not in (None, "ContainerCreating", "PodInitializing", "CrashLoopBackOff"):
            reason = f"its container {name} is in {waiting['reason']} ({waiting.get('message')})"
            return Obstacle(reason, is_final=waiting["reason"] == "InvalidImageName")
        if not status.get("ready") and (ended.get("exitCode") or waiting.get("reason") == "CrashLoopBackOff"):
            restarts = ", and keeps crashing (CrashLoopBackOff)" if status.get("restartCount") else ""
            return Obstacle(
                f"its container {name} ended with exit code {ended.get('exitCode')} ({ended.get('reason')}){restarts}"
            )
    return None


def _stale_image(pod: Object) -> Obstacle | None:
    """Only for a pod that may have been edited: a runtime may report another name of the same image."""
    generation = dig(pod, "metadata", "generation")
    if generation == 1 or (generation is None and dig(pod, "metadata", "ownerReferences")):
        return None
    running = {status["name"]: status["image"] for status in dig(pod, "status", "containerStatuses", default=())}
    for container in pod["spec"]["containers"]:
        actual = running.get(container["name"], container["image"])
        with suppress(InvalidError):  # A digest, which the status does not repeat.
            if not actual.startswith("sha256:") and full_image_name(actual) != full_image_name(container["image"]):
                return Obstacle(f"its container {container['name']} still runs {actual}, not {container['image']}")
    return None


def _claim(item: Object, _: Demand) -> Obstacle | None:
    return None if dig(item, "status", "phase") == "Bound" else Obstacle("it is not bound")


def _service(item: Object, _: Demand) -> Obstacle | None:
    has_address = dig(item, "status", "loadBalancer", "ingress") or dig(item, "spec", "externalIPs")
    is_waiting = dig(item, "spec", "type") == "LoadBalancer" and not has_address
    return Obstacle("its load balancer has no address") if is_waiting else None


def _definition(item: Object, _: Demand) -> Obstacle | None:
    return None if condition(item, "Established").get("status") == "True" else Obstacle("it is not established")


def _is_observed(item: Object) -> bool:
    return bool(_count(item, "observedGeneration") >= item["metadata"]["generation"])


def _count(item: Object, name: str) -> int:
    return int(dig(item, "status", name, default=0))


_UNOBSERVED = Obstacle("its controller has not seen the change yet")
_JUDGES: dict[str, Callable[[Object, Demand], Obstacle | None]] = {
    "Deployment": _deployment,
    "DaemonSet": _daemon_set,
    "StatefulSet": _stateful_set,
    "Job": _job,
    "Pod": _pod,
    "PersistentVolumeClaim": _claim,
    "Service": _service,
    "CustomResourceDefinition": _definition,
}
