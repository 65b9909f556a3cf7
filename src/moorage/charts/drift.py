"""Finds a release's objects that were deleted or edited by hand, and puts them back.

A quick comparison finds suspects, and the API server decides: only it knows that 1000m is 1, or that a field
is dropped. A repair is made from the stored manifest, so it needs no helm, no hook and no new revision.
"""

import asyncio
import base64
from functools import partial
from typing import Any, NamedTuple

from moorage.charts.manifest import ReleaseId
from moorage.charts.releases import Revision
from moorage.charts.workspace import Workspace
from moorage.kube import objects
from moorage.kube.api import KubeError, Resource
from moorage.kube.objects import Object, Ref, dig
from moorage.model.errors import MoorageError

_MANAGED = {"app.kubernetes.io/managed-by": "Helm"}
_BOOKKEEPING = ("managedFields", "resourceVersion", "generation")


class Drift(NamedTuple):
    ref: Ref
    wanted: Object
    live: Object | None
    repaired: Object
    """As the object will be."""

    def __str__(self) -> str:
        return f"{self.ref} was {'edited' if self.live else 'deleted'}"


async def find(work: Workspace, revision: Revision) -> list[Drift]:
    targets = (dig(item, "spec", "scaleTargetRef") for item in revision.objects)
    scaled, release = {(dig(target, "kind"), dig(target, "name")) for target in targets}, revision.release
    checks = (_check(work, item, release, is_scaled=objects.ref(item)[::2] in scaled) for item in revision.objects)
    return [found for found in await asyncio.gather(*checks) if found]


async def repair(work: Workspace, drift: Drift) -> None:
    resource = await work.api.resource_of(drift.wanted)
    try:
        if resource is None:
            raise MoorageError(f"the cluster has no kind {drift.ref.kind} in {drift.wanted['apiVersion']}")
        if drift.live:
            await _patch(work, resource, drift.ref, drift.wanted)
        else:
            await work.api.send("POST", resource.path(drift.ref.namespace), drift.wanted, fieldManager="helm")
    except MoorageError as error:
        raise MoorageError(f"{drift}, and cannot be put back ({error}); delete it, and apply again") from None


def as_owned(item: Object, release: ReleaseId) -> dict[str, Any]:
    """As Helm writes it."""
    owner = {"meta.helm.sh/release-name": release.name, "meta.helm.sh/release-namespace": release.namespace}
    labels, annotations = (dig(item, "metadata", key, default={}) for key in ("labels", "annotations"))
    metadata = {**item["metadata"], "labels": {**labels, **_MANAGED}, "annotations": {**annotations, **owner}}
    result = {key: value for key, value in item.items() if key != "status"} | {"metadata": metadata}
    if item["kind"] == "Secret" and (texts := result.pop("stringData", None)):
        encoded = {key: base64.b64encode(str(text or "").encode()).decode() for key, text in texts.items()}
        result["data"] = {**dig(item, "data", default={}), **encoded}
    return result


def covers(live: Any, wanted: Any) -> bool:
    """Whether all that the manifest sets is so. What it leaves out or empty is for others to fill in."""
    if wanted is None or wanted in ("", [], {}):
        return True
    if isinstance(wanted, dict):
        return all(covers(dig(live, key), value) for key, value in wanted.items()) and isinstance(live, dict | None)
    if isinstance(wanted, list) and isinstance(live, list) and isinstance(wanted[0], dict):
        return all(any(covers(other, item) for other in live) for item in wanted)
    return bool(live == wanted or (live is None and not wanted))


async def _check(work: Workspace, item: Object, release: ReleaseId, *, is_scaled: bool) -> Drift | None:
    wanted = as_owned(item, release)
    resource, ref = await work.api.resource_of(wanted), objects.ref(wanted)
    ref = ref._replace(namespace="" if resource and not resource.namespaced else ref.namespace or release.namespace)
    wanted["metadata"].pop("namespace", None)
    if resource is None:
        return Drift(ref, wanted, None, wanted)
    kept = wanted
    if is_scaled:  # An autoscaler owns the count.
        kept = {**wanted, "spec": {key: value for key, value in wanted["spec"].items() if key != "replicas"}}
    listed = (await work.once((resource, ref.namespace), lambda: _list(work, resource, ref.namespace))).get(ref.name)
    if listed and covers({"apiVersion": resource.api_version, **listed}, kept):
        return None
    live = await work.api.get(resource, ref.namespace, ref.name)
    if live is None:
        has_expired = ref.kind == "Job" and dig(wanted, "spec", "ttlSecondsAfterFinished") is not None
        return None if has_expired or not ref.name else Drift(ref, wanted, None, wanted)
    if covers(live, kept):
        return None
    try:
        repaired = await _patch(work, resource, ref, kept, dryRun="All")
    except KubeError:  # The repair will say why.
        return Drift(ref, kept, live, kept)
    return None if _essence(repaired) == _essence(live) else Drift(ref, kept, _essence(live), _essence(repaired))


async def _list(work: Workspace, resource: Resource, namespace: str) -> dict[str, Object]:
    try:
        items, _ = await work.api.listing(resource, namespace, labelSelector="app.kubernetes.io/managed-by=Helm")
    except KubeError:  # Each is then asked for by name.
        return {}
    return {item["metadata"]["name"]: item for item in items}


async def _patch(work: Workspace, resource: Resource, ref: Ref, wanted: Object, **query: str) -> Object:
    path = resource.path(ref.namespace, ref.name)
    send = partial(work.api.send, "PATCH", path, _without_blanks(wanted), fieldManager="helm", **query)
    try:
        return dict(await send(media="application/strategic-merge-patch+json"))
    except KubeError as error:
        if error.status != 415:  # A custom resource.
            raise
    return dict(await send(media="application/merge-patch+json"))


def _without_blanks(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _without_blanks(inner) for key, inner in value.items() if inner is not None and inner != ""}
    return [_without_blanks(inner) for inner in value] if isinstance(value, list) else value


def _essence(item: Object) -> Object:
    metadata = {key: value for key, value in item["metadata"].items() if key not in _BOOKKEEPING}
    return {key: value for key, value in item.items() if key != "status"} | {"metadata": metadata}
