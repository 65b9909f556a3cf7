"""What keeps Helm from doing harm, or from getting stuck, as it upgrades and uninstalls.

Helm acts on the manifest that it has stored, so that is brought up to date with the cluster first.
"""

import asyncio
from collections.abc import Iterable
from typing import Any

from moorage.charts import drift, manifest_edits, releases
from moorage.charts.manifest import ReleaseId
from moorage.charts.manifest_edits import Kept
from moorage.charts.releases import Revision
from moorage.charts.workspace import Workspace
from moorage.kube import fields, objects
from moorage.kube.api import KNOWN, KubeError
from moorage.kube.objects import Object, dig

_DATA_KINDS = ("PersistentVolumeClaim", "PersistentVolume", "Namespace", "CustomResourceDefinition")
_KEEP = {"helm.sh/resource-policy": "keep"}
# Where the kinds of the group `extensions` went.
_SUCCESSORS = ("apps/v1", "networking.k8s.io/v1")


def may_hold_data(item: Object) -> bool:
    group = str(item.get("apiVersion", "")).rpartition("/")[0]
    is_custom = "." in group and not group.endswith(".k8s.io")
    return item["kind"] in _DATA_KINDS or is_custom or bool(dig(item, "spec", "volumeClaimTemplates"))


async def data_deleted(work: Workspace, old: Revision, new: Iterable[Object] = ()) -> list[str]:
    """The claims, namespaces and definitions that would go, if the release were to have only the `new` objects."""
    staying, found = {(item["kind"], item["metadata"].get("name")) for item in new}, []
    for item in old.objects:
        if item["kind"] in _DATA_KINDS and (item["kind"], item["metadata"].get("name")) not in staying:
            _, live = await _look(work, old.release, item)
            if live and not (drift.other_owner(live, old.release) or _is_kept(live)):
                found.append(str(objects.ref(live)))
    return found


async def before_change(work: Workspace, revision: Revision, *, uninstalling: bool = False) -> list[Kept]:
    """Takes out of its manifest what Helm must not touch or could not name. Returns what controllers have changed."""
    release, kept = revision.release, []
    versions: dict[tuple[str, objects.Ref], str | None] = {}
    found = await asyncio.gather(*(_look(work, release, item) for item in revision.objects))
    for item, (version, live) in zip(revision.objects, found, strict=True):
        ref = objects.ref(item)
        if version is None:
            work.say(release, f"the cluster no longer has the kind of {ref}, so the release lets go of it", "warning")
        elif live and (owner := drift.other_owner(live, release)):
            work.say(release, f"{ref} now belongs to the release {owner}, so it is left alone")
            version = None
        elif live and uninstalling and _is_kept(live):
            version = None
        elif live:
            pairs = (
                (path, fields.read(item, path), fields.read(live, path)) for path in fields.set_by_controllers(live)
            )
            kept += [Kept(ref, *pair) for pair in pairs if fields.ABSENT not in pair and pair[1] != pair[2]]
        if version != item.get("apiVersion"):
            versions[item.get("apiVersion", ""), ref] = version

    def edit(item: dict[str, Any]) -> dict[str, Any] | None:
        version = versions.get((item.get("apiVersion", ""), objects.ref(item)), item.get("apiVersion"))
        return item | {"apiVersion": version} if version else None

    if versions:
        await releases.store_manifest(work.api, revision, manifest_edits.edited(revision.record["manifest"], edit))
    return kept


async def after_upgrade(work: Workspace, revision: Revision, kept: list[Kept]) -> Revision:
    """Puts the chart's own values back in the stored manifest, so that the next upgrade can tell what has changed."""
    back = [field._replace(charts=field.theirs, theirs=field.charts) for field in kept]
    return await releases.store_manifest(work.api, revision, manifest_edits.keeping(revision.record["manifest"], back))


async def uninstall(work: Workspace, revision: Revision, seconds: float, *, keep_history: bool = False) -> None:
    if revision.status != "uninstalled":
        await before_change(work, revision, uninstalling=True)
    await work.helm.uninstall(revision.release, seconds, keep_history=keep_history)


async def adopt_namespace(work: Workspace, release: ReleaseId) -> bool:
    """Gives the release its namespace, for a chart that includes it. Others may use it, so Helm is told to keep it."""
    live = await work.api.get(KNOWN["Namespace"], "", release.namespace)
    if not live or drift.other_owner(live, release):
        return False
    patch = drift.as_owned({"kind": "Namespace", "metadata": {"annotations": _KEEP}}, release)
    await work.api.send(
        "PATCH", KNOWN["Namespace"].path("", release.namespace), patch, media="application/merge-patch+json"
    )
    return True


def _is_kept(live: Object) -> bool:
    return _KEEP.items() <= dict(dig(live, "metadata", "annotations", default={})).items()


async def _look(work: Workspace, release: ReleaseId, item: Object) -> tuple[str | None, Object | None]:
    """The version in which the cluster serves its kind, and the object there."""
    resource, ref = await work.api.resource_of(item), objects.ref(item)
    for version in () if resource else await _other_versions(work, str(item.get("apiVersion", ""))):
        resource = resource or await work.api.resource_of({**item, "apiVersion": version})
    if not (resource and ref.name):
        return resource.api_version if resource else None, None
    return resource.api_version, await work.api.get(
        resource, (ref.namespace or release.namespace) * resource.namespaced, ref.name
    )


async def _other_versions(work: Workspace, version: str) -> Iterable[str]:
    if (group := version.rpartition("/")[0]) in ("", "extensions"):
        return _SUCCESSORS if group else ()
    try:
        return [entry["groupVersion"] for entry in (await work.api.send("GET", f"/apis/{group}"))["versions"]]
    except KubeError as error:
        if error.status != 404:
            raise
        return ()
