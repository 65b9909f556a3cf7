"""Waits until a release is ready, by watch, and says all the while what it is waiting for."""

import asyncio
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import product
from typing import NamedTuple

from moorage.charts import releases
from moorage.charts.manifest import Chart, ReleaseId, Wait, selector
from moorage.charts.ownership import CONTROLLERS, WORKLOADS, Own, is_built_in
from moorage.charts.releases import Revision
from moorage.charts.workspace import Workspace
from moorage.kube import objects, workloads
from moorage.kube.api import KNOWN
from moorage.kube.objects import Object, Ref, dig
from moorage.kube.workloads import Demand, Obstacle
from moorage.model.errors import MoorageError

KINDS = {kind.lower(): kind for kind in (*WORKLOADS, "CronJob")}
# Many changes come together, and each release that waits looks at them all.
_GATHER_SECONDS = 0.05
_MOST_NAMED = 5
_STORAGE_CLASSES = "/apis/storage.k8s.io/v1/storageclasses"


class Blocker(NamedTuple):
    subject: Ref | str
    obstacle: Obstacle


class Waiter:
    """Made before helm runs, so that a Job that fails and is removed at once does not go unseen."""

    def __init__(self, work: Workspace, release: ReleaseId) -> None:
        self._work, self._informers, self._release = work, work.informers, release
        self._own = Own(work.informers, release.namespace)
        self._old_jobs: set[str] = set()
        self._deletions_before = len(work.informers.deleted_jobs)

    async def watch_jobs(self) -> set[str]:
        """Returns the UIDs of the Jobs that are there already."""
        await self._informers.follow([("Job", self._release.namespace)])
        self._old_jobs = {job["metadata"]["uid"] for job in self._informers.all("Job", self._release.namespace)}
        return self._old_jobs

    async def until_ready(self, revision: Revision, chart: Chart | None, deadline: float, *, written: bool) -> None:
        """`written` says that the release's objects have just been changed. With no chart, it waits as Helm would."""
        waits, native, is_v1 = (chart.waits, chart.native_wait, chart.is_v1) if chart else ((), True, False)
        own = self._own = Own(self._informers, self._release.namespace, revision)
        named = [ref for ref, item in own.declared.items() if _is_awaited_by_name(item, native=native)]
        needs_workloads = own.workloads or own.hooks or any(wait.labels or not wait.is_default for wait in waits)
        places = own.namespaces if needs_workloads and (waits or native) else ()
        await self._informers.follow([*product(WORKLOADS, places), *(ref[:2] for ref in named)])
        if written:
            await asyncio.gather(*map(self._informers.refresh, {*named, *(own.workloads if places else ())}))
        named = await self._without_late_claims(named)
        for ref in own.workloads:
            if dig(self._informers.get(ref), "spec", "paused"):
                self._work.say(self._release, f"{ref} is paused, so its rollout is not waited for", "warning")
        heeded = self._heeding_labels(waits)

        def blockers() -> Iterator[Blocker]:
            for wait in heeded:
                yield from self._blockers(wait, is_v1=is_v1)
            yield from (found for ref in named for found in self._judge(ref, Demand()))

        await self._until_none(blockers, deadline)

    async def until_done(self, refs: Sequence[Ref], deadline: float) -> None:
        """For Jobs and definitions that we have just made."""
        pods = [("Pod", ref.namespace) for ref in refs if ref.namespace]
        await self._informers.follow([*(ref[:2] for ref in refs), *pods])
        await asyncio.gather(*map(self._informers.refresh, refs))
        await self._until_none(lambda: (found for ref in refs for found in self._judge(ref, Demand())), deadline)

    async def hook_obstacle(self, revision: Revision) -> str | None:
        """Why a hook that helm is running, or has given up on, has not succeeded."""
        for hook, item in revision.hooks:
            ref = Ref(item["kind"], dig(item, "metadata", "namespace", default=self._release.namespace), hook["name"])
            if ref.kind in ("Job", "Pod") and dig(hook, "last_run", "phase") in ("Running", "Failed", "Unknown"):
                await self._informers.follow((kind, ref.namespace) for kind in ("Job", "Pod"))
                if blocker := next(self._judge(ref, Demand()), None):
                    return f"the hook {await self._explain(blocker)}"
        return None

    async def _without_late_claims(self, refs: list[Ref]) -> list[Ref]:
        """Leaves out the claims that are bound only once a pod uses them. That pod's wait covers them."""
        claims = [ref for ref in refs if ref.kind == "PersistentVolumeClaim"]
        late = set()
        with suppress(MoorageError):  # One who may not list the classes waits for every claim.
            classes = (await self._work.api.send("GET", _STORAGE_CLASSES))["items"] if claims else ()
            late = {item["metadata"]["name"] for item in classes if item["volumeBindingMode"] == "WaitForFirstConsumer"}
        unbound = {ref for ref in claims if dig(self._informers.get(ref), "spec", "storageClassName") in late}
        return [ref for ref in refs if ref not in unbound]

    async def _until_none(self, blockers: Callable[[], Iterator[Blocker]], deadline: float) -> None:
        while found := list({item.subject: item for item in blockers()}.values()):
            if final := [item for item in found if self._cause(item)[1].is_final]:
                raise MoorageError("; ".join([await self._explain(item) for item in final[:_MOST_NAMED]]))
            if time.monotonic() >= deadline:
                named = [await self._explain(item) for item in found[:_MOST_NAMED]]
                more = [f"and {len(found) - _MOST_NAMED} more"] if len(found) > _MOST_NAMED else []
                raise MoorageError(f"Timed out waiting for {'; '.join([*named, *more, *self._informers.errors()])}")
            self._work.say(self._release, f"Waiting for {self._words(found[0])}")
            await self._informers.next_change(deadline - time.monotonic())
            await asyncio.sleep(_GATHER_SECONDS)

    def _heeding_labels(self, waits: Sequence[Wait]) -> list[Wait]:
        """Labels that match nothing of the release are probably mistyped, and must not let a default wait pass."""
        own, result = self._own, list(waits)
        for labels in {selector(wait.labels): wait.labels for wait in waits if wait.labels}.values():
            declared = [part for ref in own.workloads for part in (own.declared[ref], _template(own.declared[ref]))]
            live = [item for kind in WORKLOADS for item in own.live(kind)]
            if own.workloads and not any(objects.has_labels(item, labels) for item in (*declared, *live)):
                extra = [replace(wait, labels={}) for wait in waits if wait.is_default and wait.labels == labels]
                outcome = ", so its own are waited for too" if extra else ""
                message = f"the wait labels {selector(labels)} match none of the release's workloads{outcome}"
                self._work.say(self._release, message, "warning")
                result += extra
        return result

    def _blockers(self, wait: Wait, *, is_v1: bool) -> Iterator[Blocker]:
        kind, own = KINDS[wait.type], self._own
        demand = Demand(wait.min_ready, "await" if wait.allow_async_updates else "refuse")

        def is_chosen(item: Object) -> bool:
            is_near = item["metadata"]["namespace"] == own.namespace
            matches = is_near and objects.has_labels(item, wait.labels) if wait.labels else own.has(item)
            return matches and _counts(item, is_v1)

        live = [item for place in own.namespaces for item in self._informers.all(kind, place) if is_chosen(item)]
        gone = [item for item in self._deleted_jobs() if is_chosen(item)] if kind == "Job" else []
        for item in (*live, *gone):
            if (obstacle := workloads.obstacle(item, demand)) and (item in live or obstacle.is_final):
                yield Blocker(objects.ref(item), obstacle)
        expected = [ref for ref in own.workloads if self._is_expected(ref, wait, is_v1=is_v1)]
        for ref in expected:
            # Pods alone could all be ready, and all be the old ones.
            if ref.kind != kind or self._informers.get(ref) is None:
                yield from self._judge(ref, Demand())
        if wait.required and not (wait.is_default or live or gone or expected):
            yield self._nothing_found(wait)

    def _is_expected(self, ref: Ref, wait: Wait, *, is_v1: bool) -> bool:
        """Whether the manifest's object is one of the wait's, or makes its pods."""
        item = self._own.declared[ref]
        if ref.kind == KINDS[wait.type]:
            return objects.has_labels(item, wait.labels)
        makes_its_pods = is_v1 and wait.type == "pod" and ref.kind in CONTROLLERS
        return makes_its_pods and objects.has_labels(_template(item), wait.labels)

    def _nothing_found(self, wait: Wait) -> Blocker:
        if wait.labels:
            return Blocker(f"a {wait.type} with the labels {selector(wait.labels)}", Obstacle("there is none"))
        # Only an operator could still make one.
        versions = (item["apiVersion"] for item in self._own.declared.values())
        has_custom = any("." in version and "k8s.io/" not in version for version in versions)
        advice = "the release has none, and wait.resources requires one; remove it there, or set required: false (v2)"
        return Blocker(f"a {wait.type} of the release", Obstacle(advice, is_final=not has_custom))

    def _judge(self, ref: Ref, demand: Demand) -> Iterator[Blocker]:
        item = self._informers.get(ref)
        if item is None and ref.kind == "Job":
            item = next((job for job in self._deleted_jobs() if objects.ref(job) == ref), None)
            if item is None and dig(self._own.declared.get(ref), "spec", "ttlSecondsAfterFinished") is not None:
                return
        if obstacle := workloads.obstacle(item, demand) if item else Obstacle("it does not exist"):
            yield Blocker(ref, obstacle)

    def _deleted_jobs(self) -> list[Object]:
        """Those that have come and gone during this chart's turn, or that its manifest still holds."""
        last_of_each_name = {objects.ref(job): job for job in self._informers.deleted_jobs[self._deletions_before :]}
        return [
            job
            for job in last_of_each_name.values()
            if (job["metadata"]["uid"] not in self._old_jobs or objects.ref(job) in self._own.declared)
            and self._informers.get(objects.ref(job)) is None
        ]

    def _cause(self, blocker: Blocker) -> tuple[Ref | str, Obstacle]:
        """The pod that keeps a controller from being ready, if there is one."""
        ref = blocker.subject
        if not isinstance(ref, Ref) or ref.kind not in (*CONTROLLERS, "Job") or blocker.obstacle.is_final:
            return blocker
        pods = [pod for pod in self._informers.all("Pod", ref.namespace) if ref in self._own.lineage(pod)]
        wanted = _images(_template(self._informers.get(ref) or {}))
        for pod in sorted(pods, key=lambda item: item["metadata"]["creationTimestamp"], reverse=True):
            is_going = workloads.is_replaced(pod) and ref.kind != "Job"
            if not is_going and (obstacle := workloads.obstacle(pod, Demand())):
                # A Job tries again, and an old pod's fault may be what this upgrade mends.
                is_final = obstacle.is_final and "InvalidImageName" in obstacle.reason and _images(pod) == wanted
                return objects.ref(pod), Obstacle(obstacle.reason, is_final)
        return blocker

    def _words(self, blocker: Blocker) -> str:
        subject, obstacle = self._cause(blocker)
        deeper = f", as {subject}: {obstacle.reason}" if subject != blocker.subject else ""
        return f"{blocker.subject}: {blocker.obstacle.reason}{deeper}"

    async def _explain(self, blocker: Blocker) -> str:
        """With the latest warning that Kubernetes has recorded about the cause."""
        words, (subject, _) = self._words(blocker), self._cause(blocker)
        if isinstance(subject, Ref) and subject.namespace:
            with suppress(MoorageError):
                about = f"type=Warning,involvedObject.kind={subject.kind},involvedObject.name={subject.name}"
                events, _ = await self._work.api.listing(KNOWN["Event"], subject.namespace, fieldSelector=about)
                events.sort(key=objects.revision)
                if events and events[-1].get("message", "") not in words:
                    return f"{words} (last event: {events[-1].get('reason')}: {events[-1]['message']})"
        return words


def _is_awaited_by_name(item: Object, *, native: bool) -> bool:
    """What Helm's own wait would cover. Definitions always count, since a later chart may use them."""
    is_balanced = item["kind"] == "Service" and dig(item, "spec", "type") == "LoadBalancer"
    is_native = item["kind"] in (*CONTROLLERS, "Pod", "PersistentVolumeClaim") or is_balanced
    return is_built_in(item) and (item["kind"] == "CustomResourceDefinition" or (native and is_native))


def _counts(item: Object, is_v1: bool) -> bool:
    owners = {owner["kind"] for owner in dig(item, "metadata", "ownerReferences", default=())}
    if item["kind"] != "Pod":
        return "CronJob" not in owners and not releases.is_test(item)
    return not (releases.is_test(item) or workloads.is_replaced(item) or ("Job" in owners if is_v1 else owners))


def _template(item: Object) -> Object:
    return dict(dig(item, "spec", "template", default={}))


def _images(pod: Object) -> list[str]:
    containers = (entry for key in ("initContainers", "containers") for entry in dig(pod, "spec", key, default=()))
    return [entry.get("image") for entry in containers]
