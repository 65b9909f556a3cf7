"""What an apply would do. Nothing here writes to the cluster, not even the lock."""

import asyncio
from dataclasses import asdict, dataclass
from typing import Any, Literal

from moorage.charts import apply, decision, diffs, drift, masking, releases, rendering, safeguards
from moorage.charts.deploy import Outcome
from moorage.charts.helm import HelmError
from moorage.charts.manifest import Chart, Manifest, ReleaseId, selector
from moorage.charts.releases import Revision
from moorage.charts.sources.bundle import Bundle
from moorage.charts.workspace import Workspace
from moorage.kube import objects


@dataclass(frozen=True)
class Change:
    release: ReleaseId
    action: Literal["install", "reinstall", "upgrade", "repair", "unchanged", "protected", "remove", "fail"]
    reason: str = ""
    diff: str = ""


async def plan(work: Workspace, manifest: Manifest, *, cleanup: bool) -> list[Change]:
    bundles, known = await apply.fetch(work, manifest), await apply.known_releases(work, manifest)
    changes = await asyncio.gather(
        *(_change(work, chart, bundles[chart.name], known.get(chart.release, [])) for chart in manifest.charts)
    )
    for old in await apply.leftovers(work, manifest) if cleanup else ():
        diff = diffs.between(old.objects, (), old.release.namespace)
        reason = _with_losses("the manifest no longer has it", await safeguards.data_deleted(work, old))
        changes.append(Change(old.release, "remove", reason, diff))
    return changes


def as_outcome(changes: list[Change]) -> Outcome:
    """For a dry run."""

    def having(*actions: str) -> list[ReleaseId]:
        return [change.release for change in changes if change.action in actions]

    return Outcome(
        install=having("install", "reinstall"),
        purge=having("reinstall"),
        cleanup=having("remove"),
        failed={change.release: change.reason for change in changes if change.action == "fail"},
        **{action: having(action) for action in ("upgrade", "repair", "protected", "unchanged")},
    )


def outline(manifest: Manifest, changes: list[Change] | None = None) -> dict[str, Any]:
    """The plan as JSON. Without `changes`, it is what the documents alone decide."""
    found = {change.release: change for change in changes or ()}

    def entry(chart: Chart) -> dict[str, Any]:
        return {
            "chart": chart.name,
            "release": chart.release.name,
            "namespace": chart.release.namespace,
            "dependencies": [recipe.name for recipe in chart.recipe.dependencies or ()],
            "timeout": chart.timeout,
            "native_wait": chart.native_wait,
            "test": chart.test,
            "waits": [
                {"type": wait.type, "selector": selector(wait.labels), "required": wait.required}
                | ({} if wait.type in ("job", "pod") else {"min_ready": wait.min_ready})
                for wait in chart.waits
            ],
        } | (_fields(found[chart.release]) if found else {})

    groups = [
        {"group": item.name, "sequenced": item.sequenced, "releases": list(map(entry, item.charts))}
        for item in manifest.groups
    ]
    result: dict[str, Any] = {"manifest": manifest.name, "release_prefix": manifest.release_prefix, "groups": groups}
    if changes is not None:
        result["removals"] = [_fields(change) for change in changes if change.action == "remove"]
    return result


def _with_losses(reason: str, deleted: list[str]) -> str:
    return "; ".join(filter(None, (reason, f"it deletes {', '.join(deleted)}, with the data" if deleted else "")))


def _fields(change: Change) -> dict[str, str]:
    return asdict(change) | {"release": change.release.name, "namespace": change.release.namespace}


async def _change(work: Workspace, chart: Chart, bundle: Bundle, known: list[Revision]) -> Change:
    release = chart.release
    try:
        decided = await decision.decide(work, chart, bundle, known)
        latest, old = decided.latest, decided.working
        if decided.action == "keep" and latest:
            drifts = await drift.find(work, latest)
            # The Secrets that stay are passed too, so that their text is masked in the others.
            same = [(objects.ref(item), item, item) for item in latest.objects]
            diff = diffs.of([*((item.ref, item.live, item.repaired) for item in drifts), *same], chart.secrets)
            reason = ", ".join(map(str, drifts)) or releases.NEVER_READY * latest.was_never_ready
            return Change(release, "repair" if reason else "unchanged", reason, diff)
        reason = f"revision {latest.number} is {latest.status}" if latest and latest.status != "deployed" else ""
        if decided.action == "reinstall" and chart.protected:
            reason += ", and it is protected"
            return Change(release, "protected" if chart.continue_processing else "fail", reason)
        new = await rendering.render(work, chart, bundle, is_upgrade=decided.action == "upgrade")
    except HelmError as error:
        return Change(release, "fail", masking.masked(str(error), masking.forms(chart.secrets)))
    before = [*old.objects, *(item for _, item in old.hooks)] if old else []
    secrets = [*chart.secrets, *masking.earlier(chart.secrets, chart.values, old and old.record.get("config"))]
    diff = diffs.between(before, [*new.objects, *new.hooks], release.namespace, secrets)
    reason = reason or ("" if diff else "its chart or values have changed, and none of its objects")
    if going := latest if decided.action == "reinstall" else old:
        staying = () if decided.action == "reinstall" else new.objects
        reason = _with_losses(reason, await safeguards.data_deleted(work, going, staying))
    return Change(release, "upgrade" if decided.action == "keep" else decided.action, reason, diff)
