"""Testing, rolling back and deleting releases that exist."""

import time
from collections.abc import Sequence
from typing import NamedTuple

from pydantic import BaseModel, Field

from moorage.charts import actions, releases, safeguards, testing
from moorage.charts.documents.resolve import DEFAULT_DELETE_TIMEOUT, DEFAULT_TEST_TIMEOUT
from moorage.charts.helm import HelmError
from moorage.charts.manifest import Manifest, ReleaseId
from moorage.charts.releases import Revision
from moorage.charts.waits import Waiter
from moorage.charts.workspace import Workspace
from moorage.model.errors import InvalidError, NotFoundError

DEFAULT_ROLLBACK_TIMEOUT = 300


class Tests(NamedTuple):
    passed: list[ReleaseId]
    skipped: list[ReleaseId]
    failed: dict[ReleaseId, str]


class Rollback(BaseModel):
    """Under the names of Armada's query parameters."""

    version: int = Field(0, ge=0, description="The revision; 0 for the last one that worked before the latest")
    namespace: str | None = None
    timeout: int | None = Field(None, ge=0, le=10**8)
    wait: bool = False
    force: bool = False
    recreate_pods: bool = False
    dry_run: bool = False


async def find(work: Workspace, name: str, namespace: str | None = None) -> Revision:
    """The latest revision of NAME or NAMESPACE/NAME. Tiller's names were global, so a namespace is optional."""
    namespace, _, name = (f"{namespace}/{name}" if namespace else name).rpartition("/")
    found = {key: value for key, value in (await releases.find(work.api, namespace)).items() if key.name == name}
    if not found:
        raise NotFoundError(f"There is no release {name}" + (f" in the namespace {namespace}" if namespace else ""))
    if len(found) > 1:
        raise InvalidError(f"Several namespaces have a release {name}; name one: {', '.join(map(str, found))}")
    return next(iter(found.values()))[-1]


async def test_release(work: Workspace, name: str, namespace: str | None, *, cleanup: bool) -> Tests:
    result = Tests([], [], {})
    async with work.locked():
        await _test(work, await find(work, name, namespace), DEFAULT_TEST_TIMEOUT, result, cleanup=cleanup)
    return result


async def test_manifest(work: Workspace, manifest: Manifest, *, enable_all: bool, cleanup: bool) -> Tests:
    result = Tests([], [], {})
    async with work.locked():
        for chart in manifest.charts:
            work.hide(chart)
            history = await releases.history(work.api, chart.release)
            if history and (chart.test or enable_all):
                with work.meter.measuring("chart_test", manifest.name, chart.name, timeout=chart.test_timeout):
                    await _test(work, history[-1], chart.test_timeout, result, cleanup=cleanup or chart.test_cleanup)
            else:
                result.skipped.append(chart.release)
                why = "its tests are off" if history else "it is not installed"
                work.say(chart.release, f"Skipped, as {why}", "done")
    return result


async def roll_back(work: Workspace, name: str, how: Rollback) -> Revision:
    """The revision that was gone back to."""
    if how.dry_run:
        return (await _rollback_ends(work, name, how))[1]
    async with work.locked():
        latest, target = await _rollback_ends(work, name, how)
        release, seconds = latest.release, how.timeout or DEFAULT_ROLLBACK_TIMEOUT
        deadline = time.monotonic() + seconds
        if latest.status.startswith("pending"):
            await releases.mark_failed(work.api, latest)
        await safeguards.before_change(work, latest)
        work.say(release, f"Rolling back to revision {target.number}")
        await work.helm.roll_back(release, target.number, seconds, force=how.force)
        if how.recreate_pods:
            await actions.recreate_pods(work, target, deadline)
        if how.wait:
            await Waiter(work, release).until_ready(target, None, deadline, written=True)
        work.say(release, f"Rolled back to revision {target.number}", "done")
    return target


async def delete(work: Workspace, names: Sequence[str], *, purge: bool) -> list[ReleaseId]:
    """In the order given. One that is absent is skipped, and an ambiguous name stops all before any goes."""
    deleted, found = [], {}
    async with work.locked():
        for name in names:
            try:
                revision = await find(work, name)
                found[revision.release] = revision
            except NotFoundError as error:
                work.say(None, f"{error}, so it is skipped", "warning")
        for release, revision in found.items():
            if purge or revision.status != "uninstalled":
                work.say(release, "Uninstalling")
                await safeguards.uninstall(work, revision, DEFAULT_DELETE_TIMEOUT, keep_history=not purge)
                deleted.append(release)
                work.say(release, "Uninstalled", "done")
    return deleted


async def _test(work: Workspace, revision: Revision, seconds: int, result: Tests, *, cleanup: bool) -> None:
    try:
        await testing.run(work, revision, seconds, cleanup=cleanup)
    except HelmError as error:
        result.failed[revision.release] = work.masked(revision.release, str(error))
        work.say(revision.release, "Failed", "failed")
    else:
        result.passed.append(revision.release)
        work.say(revision.release, "Its tests pass" if revision.tests else "It has no tests", "done")


async def _rollback_ends(work: Workspace, name: str, how: Rollback) -> tuple[Revision, Revision]:
    latest, number = await find(work, name, how.namespace), how.version
    history = await releases.history(work.api, latest.release)
    worked = [item for item in history if item.number < latest.number and item.status in ("deployed", "superseded")]
    if chosen := [item for item in history if item.number == number] if number else worked:
        return latest, chosen[-1]
    lack = f"revision {number}" if number else "earlier revision that worked"
    raise InvalidError(f"{latest.release} has no {lack}; it has {', '.join(str(item.number) for item in history)}")
