"""Runs a release's Helm tests."""

import time
from contextlib import suppress

from moorage.charts import actions, ownership, releases
from moorage.charts.helm import HelmError
from moorage.charts.releases import Revision
from moorage.charts.waits import Waiter
from moorage.charts.workspace import Workspace
from moorage.kube.api import KNOWN
from moorage.kube.objects import dig
from moorage.model.errors import MoorageError


def have_passed(revision: Revision) -> bool:
    """True of a chart without tests."""
    return all(dig(hook, "last_run", "phase") == "Succeeded" for hook, _ in revision.tests)


async def run(work: Workspace, revision: Revision, seconds: float, *, cleanup: bool) -> None:
    """Raises HelmError if a test fails."""
    release, deadline = revision.release, time.monotonic() + seconds
    if not revision.tests:
        return
    pods = [ownership.placed(item, release.namespace) for _, item in revision.tests if item["kind"] in ("Pod", "Job")]
    # Helm would stumble over what an earlier run has left.
    await actions.delete_named(work, release, pods, deadline)
    try:
        async with work.helm.slots:
            work.say(release, "Running its tests")
            await work.helm.test(release, seconds)
    except HelmError as error:
        raise HelmError(f"Its tests failed: {await _cause(work, revision) or error}") from None
    finally:
        if cleanup:
            await actions.delete_named(work, release, pods, time.monotonic() + seconds)


async def _cause(work: Workspace, revision: Revision) -> str | None:
    tested = await releases.get(work.api, revision.release, revision.number) or revision
    cause = await Waiter(work, revision.release).hook_obstacle(tested)
    for hook, item in tested.tests:
        if cause and item["kind"] == "Pod" and dig(hook, "last_run", "phase") == "Failed":
            with suppress(MoorageError):
                path = KNOWN["Pod"].path(*ownership.placed(item, revision.release.namespace)[1:])
                if log := str(await work.api.send("GET", f"{path}/log", tailLines="10", limitBytes="2000")).strip():
                    return f"{cause}; its last log lines:\n{log}"
    return cause
