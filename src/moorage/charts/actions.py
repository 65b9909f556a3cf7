"""Deletes and makes single objects around an upgrade."""

import time
from collections.abc import Iterable, Sequence
from typing import Any

from moorage.charts import drift, ownership
from moorage.charts.manifest import ReleaseId, Selection
from moorage.charts.ownership import CONTROLLERS, WORKLOADS, Own
from moorage.charts.releases import Revision
from moorage.charts.waits import KINDS, Waiter
from moorage.charts.workspace import Workspace
from moorage.kube import objects
from moorage.kube.api import KNOWN, KubeError
from moorage.kube.objects import Object, Ref, dig
from moorage.model.errors import MoorageError


async def delete_selected(work: Workspace, revision: Revision, wanted: Sequence[Selection], deadline: float) -> None:
    """Labels select in the whole namespace, as in Armada. With none, only the release's own objects are selected."""
    for selection in wanted:
        own, live = await _look(work, revision, KINDS[selection.type])
        chosen = [item for item in live if is_selected(item, selection) and (selection.labels or own.has(item))]
        await delete(work, revision.release, chosen, deadline)


async def recreate_pods(work: Workspace, revision: Revision, deadline: float) -> None:
    """Only those of the release that a controller will make again."""
    own, live = await _look(work, revision, "Pod")
    chosen = [pod for pod in live if own.has(pod) and any(ref.kind in CONTROLLERS for ref in own.lineage(pod))]
    await delete(work, revision.release, chosen, deadline)


async def _look(work: Workspace, revision: Revision, kind: str) -> tuple[Own, list[Object]]:
    namespace = revision.release.namespace
    await work.informers.follow((other, namespace) for other in {kind, *WORKLOADS})
    live, _ = await work.api.listing(KNOWN[kind], namespace)
    return Own(work.informers, namespace, revision), live


async def delete(work: Workspace, release: ReleaseId, items: Sequence[Object], deadline: float) -> None:
    """Returns once they, and what they had made, have gone."""
    for item in items:
        work.say(release, f"Deleting {objects.ref(item)}")
        await work.api.delete(KNOWN[item["kind"]], item)
    for item in items:
        ref, uid = objects.ref(item), item["metadata"]["uid"]
        await work.informers.follow([ref[:2]])
        while dig(found := await work.api.get(KNOWN[ref.kind], *ref[1:]), "metadata", "uid") == uid:
            if time.monotonic() >= deadline:
                finalizers = dig(found, "metadata", "finalizers")
                raise MoorageError(f"Timed out waiting for {ref} to go; its finalizers are {finalizers}")
            await work.informers.next_change(min(1, deadline - time.monotonic()))


async def delete_named(work: Workspace, release: ReleaseId, refs: Iterable[Ref], deadline: float) -> None:
    live = [await work.api.get(KNOWN[ref.kind], *ref[1:]) for ref in refs]
    await delete(work, release, [item for item in live if item], deadline)


async def make(work: Workspace, release: ReleaseId, items: Sequence[Object], deadline: float) -> None:
    """Makes Jobs or definitions of the chart, so that Helm takes them as its own, and waits for them."""
    waiter, refs = Waiter(work, release), [ownership.placed(item, release.namespace) for item in items]
    await waiter.watch_jobs()
    for ref, item in zip(refs, items, strict=True):
        work.say(release, f"Making {ref}")
        await create(work, KNOWN[ref.kind].path(ref.namespace), drift.as_owned(item, release), fieldManager="helm")
    await waiter.until_done(refs, deadline)


async def create(work: Workspace, path: str, item: Object, *tolerated: int, **query: Any) -> None:
    """Unless it exists, or is refused with a `tolerated` status."""
    try:
        await work.api.send("POST", path, item, **query)
    except KubeError as error:
        if error.status not in (409, *tolerated):
            raise


def selected_jobs(manifest: Iterable[Object], selections: Sequence[Selection]) -> list[Object]:
    jobs = [item for item in manifest if item["kind"] == "Job" and ownership.is_built_in(item)]
    return [job for job in jobs if any(is_selected(job, selection) for selection in selections)]


def is_selected(item: Object, selection: Selection) -> bool:
    """Labels come first: in real manifests, a name beside them is only a note."""
    if selection.labels:
        return objects.has_labels(item, selection.labels)
    return selection.name in (None, item["metadata"].get("name"))
