"""Brings one release to its chart's state: decide, act, wait, test."""

import asyncio
import logging
import re
import time
from contextlib import suppress
from dataclasses import dataclass, field

from moorage.charts import actions, decision, drift, ownership, releases, rendering, safeguards, testing
from moorage.charts.decision import Decision
from moorage.charts.helm import HelmError
from moorage.charts.manifest import Chart, ReleaseId
from moorage.charts.manifest_edits import Kept
from moorage.charts.releases import Revision
from moorage.charts.sources.bundle import Bundle
from moorage.charts.waits import Waiter
from moorage.charts.workspace import Workspace
from moorage.kube.api import KNOWN
from moorage.model.errors import MoorageError

log = logging.getLogger(__name__)
_HOOK_REPORT_SECONDS = 3


@dataclass(frozen=True, kw_only=True)
class Options:
    sequence_all: bool = False
    cleanup: bool = False
    skip_pre_actions: bool = False
    skip_post_actions: bool = False


@dataclass
class Outcome:
    """Each release is listed once Helm has acted, even if its waits then fail."""

    install: list[ReleaseId] = field(default_factory=list)
    upgrade: list[ReleaseId] = field(default_factory=list)
    repair: list[ReleaseId] = field(default_factory=list)
    purge: list[ReleaseId] = field(default_factory=list)
    cleanup: list[ReleaseId] = field(default_factory=list)
    protected: list[ReleaseId] = field(default_factory=list)
    unchanged: list[ReleaseId] = field(default_factory=list)
    failed: dict[ReleaseId, str] = field(default_factory=dict)


class Deployment:
    def __init__(
        self, work: Workspace, manifest: str, chart: Chart, bundle: Bundle, options: Options, outcome: Outcome
    ) -> None:
        self._work, self._manifest, self._chart, self._bundle = work, manifest, chart, bundle
        self._options, self._outcome, self._release = options, outcome, chart.release
        self._waiter = Waiter(work, chart.release)
        self._deadline = time.monotonic() + chart.timeout
        self._kept: list[Kept] = []

    async def run(self, known: list[Revision]) -> None:
        work, chart, meter = self._work, self._chart, self._work.meter
        decided = await decision.decide(work, chart, self._bundle, known)
        if decided.action == "reinstall" and not await self._purge(decided):
            return
        action = {"keep": "noop", "reinstall": "install"}.get(decided.action, decided.action)
        with meter.measuring("chart_deploy", self._manifest, chart.name, action, timeout=chart.timeout):
            if decided.action == "keep" and decided.latest:
                revision, repaired = decided.latest, await self._keep(decided.latest)
                summary, written = f"Repaired: {', '.join(repaired)}" if repaired else "Unchanged", bool(repaired)
            else:
                revision, written = await self._write(decided, action), True
                summary = f"{'Installed' if action == 'install' else 'Upgraded'}, as revision {revision.number}"
            await self._waiter.until_ready(revision, chart, self._deadline, written=written)
        if revision.was_never_ready:
            await releases.relabel(work.api, revision, {releases.WAITING_LABEL: None})
        if chart.test and not testing.have_passed(revision):
            with meter.measuring("chart_test", self._manifest, chart.name, timeout=chart.test_timeout):
                await testing.run(work, revision, chart.test_timeout, cleanup=chart.test_cleanup)
            summary += "; its tests pass"
        work.say(self._release, summary, "done")

    async def _purge(self, decided: Decision) -> bool:
        """False if the release is to be skipped."""
        assert decided.latest
        if self._chart.protected:
            why = f"It is {decided.latest.status} and protected, so it is not purged"
            if not self._chart.continue_processing:
                raise MoorageError(f"{why}; look into it, and then run: moorage delete --releases {self._release}")
            self._outcome.protected.append(self._release)
            self._work.say(self._release, f"{why}; skipped", "done")
            return False
        with self._work.meter.measuring("chart_delete", self._manifest, self._chart.name):
            async with self._work.helm.slots:
                self._work.say(self._release, f"Purging what is left of it, as it is {decided.latest.status}")
                await safeguards.uninstall(self._work, decided.latest, self._chart.delete_timeout)
        self._outcome.purge.append(self._release)
        return True

    async def _keep(self, revision: Revision) -> list[str]:
        """Returns what it has repaired."""
        if not (marks := self._marks(revision.number)).items() <= revision.labels.items():
            await releases.relabel(self._work.api, revision, marks)
        repaired = await self._repair(revision) or [releases.NEVER_READY] * revision.was_never_ready
        (self._outcome.repair if repaired else self._outcome.unchanged).append(self._release)
        return repaired

    async def _repair(self, revision: Revision) -> list[str]:
        drifts = await drift.find(self._work, revision)
        if drifts:
            await self._waiter.watch_jobs()
        for found in drifts:
            self._work.say(self._release, f"Repairing: {found}")
            await drift.repair(self._work, found)
        return [str(found) for found in drifts]

    async def _write(self, decided: Decision, verb: str) -> Revision:
        work, chart = self._work, self._chart
        if decided.is_pending and decided.latest:
            work.say(self._release, f"Recovering revision {decided.latest.number}, left {decided.latest.status}")
            await releases.mark_failed(work.api, decided.latest)
        marks = self._marks(decided.next_number) | {releases.WAITING_LABEL: str(decided.next_number)}
        flags = ["--labels=" + ",".join(map("=".join, marks.items()))]
        if verb == "install":
            name = self._release.namespace
            namespace = {"metadata": {"name": name, "labels": {"name": name}}}
            # A user who may not make namespaces can still install into one that exists.
            await actions.create(work, KNOWN["Namespace"].path(), namespace, 403)
            flags.append("--replace")
        else:
            flags += ["--reset-values", *["--no-hooks"] * chart.no_hooks, *await work.helm.force_flags(chart.force)]
            for earlier in {item.number: item for item in (decided.latest, decided.working) if item}.values():
                self._kept = await safeguards.before_change(work, earlier)
            await self._write_definitions()
            if not self._options.skip_pre_actions and decided.latest:
                await self._before_upgrade(decided.working or decided.latest)
        earlier_jobs = await self._waiter.watch_jobs()
        await self._run_helm(verb, flags, decided.next_number)
        (self._outcome.install if verb == "install" else self._outcome.upgrade).append(self._release)
        revision = await releases.get(work.api, self._release, decided.next_number)
        if revision is None:
            raise MoorageError(f"helm {verb} has left no revision {decided.next_number}; is someone else changing it?")
        if self._kept:
            revision = await safeguards.after_upgrade(work, revision, self._kept)
        if verb == "upgrade":
            await self._after_upgrade(revision, earlier_jobs)
        return revision

    async def _write_definitions(self) -> None:
        definitions = await rendering.definitions(self._work, self._chart, self._bundle)
        for item in definitions:
            await drift.write_definition(self._work, item)
        await self._waiter.until_done([ownership.placed(item, "") for item in definitions], self._deadline)

    async def _run_helm(self, verb: str, flags: list[str], number: int, *, may_adopt: bool = True) -> None:
        try:
            await self._call_helm(verb, flags, number)
        except HelmError as error:
            is_taken = may_adopt and error.finds_namespace_taken(self._release.namespace)
            if is_taken and await safeguards.adopt_namespace(self._work, self._release):
                await self._run_helm(verb, flags, number, may_adopt=False)
                return
            # Helm needs every kind to exist before it makes anything, even one that the chart's templates define.
            if not error.lacks_a_kind:
                raise
            rendered = await rendering.render(self._work, self._chart, self._bundle, is_upgrade=True)
            definitions = [item for item in rendered.objects if item["kind"] == "CustomResourceDefinition"]
            if not definitions:
                raise
            await actions.make(self._work, self._release, definitions, self._deadline)
            await self._call_helm(verb, flags, number)

    async def _call_helm(self, verb: str, flags: list[str], number: int) -> None:
        queued_at = time.monotonic()
        await self._work.helm.found()
        async with self._work.helm.slots:
            self._deadline += time.monotonic() - queued_at  # Time in the queue does not count against the chart.
            self._work.say(self._release, "Installing" if verb == "install" else "Upgrading")
            reporter = asyncio.create_task(self._report_hooks(number))
            try:
                seconds = max(1, self._deadline - time.monotonic())
                await self._work.helm.deploy(verb, self._chart, self._bundle, flags, seconds, self._kept)
            except HelmError as error:
                raise HelmError(_with_advice(str(error), await self._hook_obstacle(number))) from None
            finally:
                reporter.cancel()

    async def _report_hooks(self, number: int) -> None:
        try:
            while True:
                await asyncio.sleep(_HOOK_REPORT_SECONDS)
                if obstacle := await self._hook_obstacle(number):
                    self._work.say(self._release, f"Waiting for {obstacle}")
        except Exception:  # Nothing awaits this task, and helm can end without it.
            log.exception("The hooks of %s are no longer watched", self._release)

    async def _hook_obstacle(self, number: int) -> str | None:
        with suppress(MoorageError):
            if revision := await releases.get(self._work.api, self._release, number):
                return await self._waiter.hook_obstacle(revision)
        return None

    async def _before_upgrade(self, old: Revision) -> None:
        work, chart = self._work, self._chart
        if not (chart.pre_delete or chart.pre_create):
            return
        # A chart that cannot be rendered must fail before anything is deleted for it.
        rendered = await rendering.render(work, chart, self._bundle, is_upgrade=True)
        await actions.delete_selected(work, old, chart.pre_delete, self._deadline)
        if jobs := actions.selected_jobs(rendered.objects, chart.pre_create):
            refs = [ownership.placed(job, self._release.namespace) for job in jobs]
            await actions.delete_named(work, self._release, refs, self._deadline)
            await actions.make(work, self._release, jobs, self._deadline)

    async def _after_upgrade(self, revision: Revision, earlier_jobs: set[str]) -> None:
        work, chart = self._work, self._chart
        # Helm's patch leaves edits by hand in a custom resource, and takes two ports of one number for the same.
        for found in await drift.find(work, revision, just_written=True):
            if found.live:
                await drift.repair(work, found)
        if chart.recreate_pods:
            await actions.recreate_pods(work, revision, self._deadline)
        post_create = () if self._options.skip_post_actions else chart.post_create
        for job in actions.selected_jobs(revision.objects, post_create):
            live = await work.api.get(KNOWN["Job"], *ownership.placed(job, self._release.namespace)[1:])
            if live and live["metadata"]["uid"] in earlier_jobs:
                await actions.delete(work, self._release, [live], self._deadline)
            await actions.make(work, self._release, [job], self._deadline)

    def _marks(self, number: int) -> dict[str, str]:
        return releases.marks(self._manifest, number, self._chart, self._bundle)


def _with_advice(message: str, hook_obstacle: str | None) -> str:
    if (job := re.search(r'Job\.batch "([^"]+)" is invalid', message)) and "spec." in message:
        return f"The Job {job[1]} has changed, and is immutable; list it under upgrade.pre.delete to have it replaced"
    return f"{message}; {hook_obstacle}" if hook_obstacle else message
