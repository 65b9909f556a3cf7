"""Applies a manifest: fetch every chart, take the lock, then one group after another."""

import asyncio
from collections.abc import Iterable

from moorage.charts import releases, safeguards
from moorage.charts.deploy import Deployment, Options, Outcome
from moorage.charts.documents.resolve import DEFAULT_DELETE_TIMEOUT
from moorage.charts.helm import is_render_failure
from moorage.charts.manifest import Chart, Manifest, ReleaseId
from moorage.charts.releases import Revision
from moorage.charts.sources.bundle import Bundle
from moorage.charts.workspace import Workspace
from moorage.model.errors import InvalidError, MoorageError, StorageError


class ApplyError(MoorageError):
    def __init__(self, outcome: Outcome) -> None:
        super().__init__("\n".join(f"{release}: {reason}" for release, reason in outcome.failed.items()))
        self.is_invalid = all(map(is_render_failure, outcome.failed.values()))
        """Every failure is a chart that does not render, so the caller must mend the charts or their values."""


async def apply(work: Workspace, manifest: Manifest, options: Options) -> Outcome:
    outcome = Outcome()
    with work.meter.measuring("apply", manifest.name):
        bundles = await fetch(work, manifest)
        async with work.locked():
            known, seen = await known_releases(work, manifest), set()

            async def handle(chart: Chart) -> None:
                work.hide(chart)
                try:
                    with work.meter.measuring("chart_handle", manifest.name, chart.name):
                        if chart.release in seen:  # A later group may apply a release again.
                            known[chart.release] = await releases.history(work.api, chart.release)
                        seen.add(chart.release)
                        deployment = Deployment(work, manifest.name, chart, bundles[chart.name], options, outcome)
                        await deployment.run(known.get(chart.release, []))
                except StorageError:
                    raise
                except MoorageError as error:
                    outcome.failed[chart.release] = work.masked(chart.release, str(error))
                    work.say(chart.release, "Failed", "failed")

            for group in manifest.groups:
                is_sequenced = group.sequenced or options.sequence_all
                for batch in [[chart] for chart in group.charts] if is_sequenced else [list(group.charts)]:
                    await asyncio.gather(*map(handle, batch))
                    if outcome.failed:
                        failure = ApplyError(outcome)
                        raise InvalidError(str(failure)) if failure.is_invalid else failure
            for revision in await leftovers(work, manifest) if options.cleanup else ():
                work.say(revision.release, "Uninstalling, as the manifest no longer has it")
                await safeguards.uninstall(work, revision, DEFAULT_DELETE_TIMEOUT)
                outcome.cleanup.append(revision.release)
                work.say(revision.release, "Uninstalled", "done")
    return outcome


async def fetch(work: Workspace, manifest: Manifest) -> dict[str, Bundle]:
    """By chart. It raises for all that cannot be had, together."""
    bundles = {name: Bundle(files) for name, files in (manifest.bundled or {}).items()}
    errors: list[str] = []
    recipes = {chart.name: chart.recipe for chart in manifest.charts if chart.name not in bundles}

    async def get(name: str) -> None:
        try:
            with work.meter.measuring("chart_download", manifest.name, name):
                bundles[name] = await library.bundle(recipes[name])
        except InvalidError as error:
            errors.append(str(error))

    async with work.setup.library(lambda message: work.say(None, message)) as library:
        await asyncio.gather(*map(get, recipes))
    if errors:
        raise InvalidError("\n".join(sorted(set(errors))))
    return bundles


async def known_releases(work: Workspace, manifest: Manifest) -> dict[ReleaseId, list[Revision]]:
    namespaces: Iterable[str] = {chart.release.namespace for chart in manifest.charts}
    lists = await asyncio.gather(*(releases.find(work.api, namespace) for namespace in namespaces))
    return {release: revisions for found in lists for release, revisions in found.items()}


async def leftovers(work: Workspace, manifest: Manifest) -> list[Revision]:
    """Releases that this manifest once applied and no longer has. Manifests share prefixes, so a label decides."""
    wanted, found = {chart.release for chart in manifest.charts}, []
    for release, (*_, latest) in (await releases.find(work.api)).items():
        has_prefix = release.name.startswith(f"{manifest.release_prefix}-")
        if release in wanted or not has_prefix or latest.status == "uninstalled":
            continue
        mark = latest.labels.get(releases.MANIFEST_LABEL)
        if mark == releases.manifest_mark(manifest.name):
            found.append(latest)
        elif mark is None:
            message = "it has the prefix, but this manifest never applied it, so it is kept; see: moorage delete"
            work.say(release, message, "warning")
    return found
