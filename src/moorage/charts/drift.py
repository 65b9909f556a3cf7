"""Finds a release's objects that were deleted or edited by hand, and puts them back.

A quick comparison finds suspects, and the API server decides: only it knows that 1000m is 1, or that a field
is dropped, how each list merges, and which fields are a controller's. A repair is made from the stored
manifest, so it needs no helm, no hook and no new revision.
"""

import asyncio
import base64
import re
from copy import deepcopy
from functools import partial
from typing import Any, NamedTuple

from moorage.charts.manifest import ReleaseId
from moorage.charts.releases import Revision
from moorage.charts.workspace import Workspace
from moorage.kube import fields, objects
from moorage.kube.api import KNOWN, KubeError, Resource
from moorage.kube.objects import Object, Ref, dig
from moorage.model.errors import MoorageError

_MANAGED = {"app.kubernetes.io/managed-by": "Helm"}
_UNKNOWN_FIELD = re.compile(r"([\w-]*)(?:\[[^]]*\])?\.([\w-]+): field not declared in schema")
_BOOKKEEPING = ("managedFields", "resourceVersion", "generation")


class Drift(NamedTuple):
    ref: Ref
    wanted: Object
    live: Object | None
    repaired: Object
    """As the object will be."""

    def __str__(self) -> str:
        return f"{self.ref} was {'edited' if self.live else 'deleted'}"


async def find(work: Workspace, revision: Revision, *, just_written: bool = False) -> list[Drift]:
    checks = (_check(work, item, revision, just_written=just_written) for item in revision.objects)
    return [found for found in await asyncio.gather(*checks) if found]


async def write_definition(work: Workspace, item: Object) -> None:
    """Creates or updates a CRD from a chart's crds folder. It belongs to no release."""
    resource, ref = KNOWN["CustomResourceDefinition"], objects.ref(item)._replace(namespace="")
    live = await work.api.get(resource, "", ref.name)
    wanted = {key: value for key, value in item.items() if key != "status"}
    await _patch(work, resource, ref, _not_of_controllers(wanted, live) if live else wanted)


def other_owner(live: Object, release: ReleaseId) -> ReleaseId | None:
    notes = dig(live, "metadata", "annotations", default={})
    owner = ReleaseId(notes.get("meta.helm.sh/release-namespace", ""), notes.get("meta.helm.sh/release-name", ""))
    return owner if owner.name and owner != release else None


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
    """The object with the label and the annotations by which Helm knows it as the release's."""
    owner = {"meta.helm.sh/release-name": release.name, "meta.helm.sh/release-namespace": release.namespace}
    labels, annotations = (dig(item, "metadata", key, default={}) for key in ("labels", "annotations"))
    metadata = {**item["metadata"], "labels": {**labels, **_MANAGED}, "annotations": {**annotations, **owner}}
    result = {key: value for key, value in item.items() if key != "status"} | {"metadata": metadata}
    if item["kind"] == "Secret" and (texts := result.pop("stringData", None)):
        encoded = {key: base64.b64encode(str(text or "").encode()).decode() for key, text in texts.items()}
        result["data"] = {**dig(item, "data", default={}), **encoded}
    return result


def covers(live: Any, wanted: Any) -> bool:
    """Whether `live` has every value that the manifest sets. Others may fill in what it leaves out or empty."""
    if wanted is None or wanted in ("", [], {}):
        return True
    if isinstance(wanted, dict):
        return all(covers(dig(live, key), value) for key, value in wanted.items()) and isinstance(live, dict | None)
    if isinstance(wanted, list) and isinstance(live, list) and isinstance(wanted[0], dict):
        return all(any(covers(other, item) for other in live) for item in wanted)
    return bool(live == wanted or (live is None and not wanted))


async def _check(work: Workspace, item: Object, revision: Revision, *, just_written: bool) -> Drift | None:
    wanted = as_owned(item, release := revision.release)
    resource, ref = await work.api.resource_of(wanted), objects.ref(wanted)
    ref = ref._replace(namespace="" if resource and not resource.namespaced else ref.namespace or release.namespace)
    wanted["metadata"].pop("namespace", None)
    if resource is None:
        return Drift(ref, wanted, None, wanted)
    listing = (
        {} if just_written else await work.once((resource, ref.namespace), lambda: _list(work, resource, ref.namespace))
    )
    if (listed := listing.get(ref.name)) and covers({"apiVersion": resource.api_version, **listed}, wanted):
        return None
    live = await work.api.get(resource, ref.namespace, ref.name) if ref.name else None
    if live is None:
        expires = ref.kind == "Job" and dig(wanted, "spec", "ttlSecondsAfterFinished") is not None
        return None if (expires and not revision.was_never_ready) or not ref.name else Drift(ref, wanted, None, wanted)
    if owner := other_owner(live, release):
        work.say(release, f"{ref} now belongs to the release {owner}, so it is left alone", "warning")
        return None
    kept = _not_of_controllers(wanted, live)
    if "replicas" in dig(kept, "spec", default={}) and ref[::2] in _scaled(revision):
        del kept["spec"]["replicas"]  # Its autoscaler may not have acted yet.
    if covers(live, kept):
        return None
    try:
        repaired = await _patch(work, resource, ref, kept, dryRun="All")
    except KubeError:  # The repair will say why.
        return Drift(ref, kept, live, kept)
    return None if _essence(repaired) == _essence(live) else Drift(ref, kept, _essence(live), _essence(repaired))


def _scaled(revision: Revision) -> set[tuple[str, str]]:
    targets = (dig(item, "spec", "scaleTargetRef") for item in revision.objects)
    return {(dig(target, "kind"), dig(target, "name")) for target in targets}


def _not_of_controllers(wanted: Object, live: Object) -> dict[str, Any]:
    kept = deepcopy(dict(wanted))
    for path in fields.set_by_controllers(live):
        if fields.read(kept, path) is not fields.ABSENT:
            fields.write(kept, path, fields.ABSENT)
    return kept


async def _list(work: Workspace, resource: Resource, namespace: str) -> dict[str, Object]:
    try:
        items, _ = await work.api.listing(resource, namespace, labelSelector="app.kubernetes.io/managed-by=Helm")
    except KubeError:  # Each is then asked for by name.
        return {}
    return {item["metadata"]["name"]: item for item in items}


async def _patch(work: Workspace, resource: Resource, ref: Ref, wanted: Object, **query: str) -> Object:
    path = resource.path(ref.namespace, ref.name)
    send = partial(work.api.send, "PATCH", path)
    query["fieldManager"], unknown = "helm", set[tuple[str, str]]()
    while True:
        body = _without_blanks(wanted, unknown)
        try:
            return dict(await send(body, media="application/apply-patch+yaml", force="true", **query))
        except KubeError as error:
            # Helm drops a field that the server does not know, where an apply is refused.
            if more := set(_UNKNOWN_FIELD.findall(str(error))) - unknown:
                unknown |= more
            elif "duplicate entries" in str(error):  # As in an env that names a variable twice.
                return dict(await send(body, media="application/strategic-merge-patch+json", **query))
            else:
                raise


def _without_blanks(value: Any, unknown: set[tuple[str, str]], parent: str = "") -> Any:
    if isinstance(value, dict):
        kept = (
            (key, inner) for key, inner in value.items() if inner not in (None, "") and (parent, key) not in unknown
        )
        return {key: _without_blanks(inner, unknown, key) for key, inner in kept}
    return [_without_blanks(inner, unknown, parent) for inner in value] if isinstance(value, list) else value


def _essence(item: Object) -> Object:
    metadata = {key: value for key, value in item["metadata"].items() if key not in _BOOKKEEPING}
    return {key: value for key, value in item.items() if key != "status"} | {"metadata": metadata}
