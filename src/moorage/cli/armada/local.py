"""The commands' work, done in this process."""

import asyncio
import os
import signal
import sys
import time
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager, nullcontext
from functools import partial
from pathlib import Path
from typing import TypeVar

from moorage.charts import apply as applying
from moorage.charts import maintenance, releases, results
from moorage.charts import plan as planning
from moorage.charts.deploy import Options
from moorage.charts.workspace import Meter, Note, Workspace
from moorage.cli.armada import documents
from moorage.cli.armada.options import Documents, Target
from moorage.cli.options import Format
from moorage.cli.output import confirm, print_diff, print_json, print_table, print_text, say
from moorage.kube.kubeconfig import Kubeconfig
from moorage.model.errors import MoorageError
from moorage.server.chart_setup import chart_setup

Result = TypeVar("Result")


def apply(target: Target, wanted: Documents, how: Options, metrics_file: Path | None, output: Format) -> None:
    manifest, meter = documents.manifest(wanted, target), None
    if metrics_file:
        from moorage.charts.prometheus import PrometheusMeter  # Its import would slow every apply.

        meter = PrometheusMeter()
        metrics_file.touch()  # A path that cannot be written is refused before anything changes.
    try:
        outcome = _run(target, lambda work: applying.apply(work, manifest, how), meter)
    finally:
        if metrics_file and meter:
            metrics_file.write_bytes(meter.text())
    if output is Format.JSON:
        print_json(results.message(outcome))
    else:
        print_text(f"Applied {manifest.name}: {results.summary(outcome)}")


def plan(target: Target, wanted: Documents, output: Format, *, cleanup: bool, as_dry_run: bool = False) -> None:
    manifest = documents.manifest(wanted, target)
    changes = _run(target, lambda work: planning.plan(work, manifest, cleanup=cleanup))
    outcome = planning.as_outcome(changes)
    if output is Format.JSON:
        print_json(results.message(outcome, changes) if as_dry_run else planning.outline(manifest, changes))
    else:
        for change in (change for change in changes if change.diff):
            print_text(f"# {change.action} {change.release}")
            print_diff(change.diff)
            print()
        rows = [[str(change.release), change.action, change.reason.partition("\n")[0]] for change in changes]
        print_table([["RELEASE", "ACTION", "REASON"], *rows])
    if outcome.failed:
        raise applying.ApplyError(outcome)


def outline(target: Target, wanted: Documents, output: Format) -> None:
    found = planning.outline(documents.manifest(wanted, target))
    if output is Format.JSON:
        print_json(found)
        return
    rows = [["GROUP", "ORDER", "RELEASE", "TIMEOUT", "TESTS", "WAITS"]]
    for group in found["groups"]:
        for item in group["releases"]:
            waits = [f"{wait['type']}[{wait['selector']}]".removesuffix("[]") for wait in item["waits"]]
            order = "in turn" if group["sequenced"] else "at once"
            if item["native_wait"]:
                waits.append("native")
            release, tests = f"{item['namespace']}/{item['release']}", "yes" if item["test"] else "no"
            rows.append([group["group"], order, release, f"{item['timeout']} s", tests, " ".join(waits) or "none"])
    print_table(rows)


def test_manifest(target: Target, wanted: Documents, *, enable_all: bool, cleanup: bool) -> None:
    manifest = documents.manifest(wanted, target)
    _report(_run(target, partial(maintenance.test_manifest, manifest=manifest, enable_all=enable_all, cleanup=cleanup)))


def test_release(target: Target, name: str, namespace: str | None, *, cleanup: bool) -> None:
    _report(_run(target, lambda work: maintenance.test_release(work, name, namespace, cleanup=cleanup)))


def roll_back(target: Target, name: str, how: maintenance.Rollback) -> None:
    revision = _run(target, lambda work: maintenance.roll_back(work, name, how))
    print_text(f"{'Would roll' if how.dry_run else 'Rolled'} {revision.release} back to revision {revision.number}")


def delete(target: Target, names: list[str], *, purge: bool, yes: bool) -> None:
    confirm(f"Uninstall {', '.join(names)}?", yes=yes)
    deleted = _run(target, lambda work: maintenance.delete(work, names, purge=purge))
    print_text(f"Uninstalled: {', '.join(map(str, deleted)) or 'nothing'}")


def describe(target: Target, output: Format, *, status: bool, listing: bool) -> None:
    async def look(work: Workspace) -> None:
        found = await releases.find(work.api)
        rows = [(*release, latest.number, latest.status) for release, (*_, latest) in found.items()]
        fields = ("namespace", "release", "revision", "status")
        if output is Format.JSON:
            answer: dict[str, object] = {"helm": await work.helm.version()} if status else {}
            print_json(
                answer | ({"releases": [dict(zip(fields, row, strict=True)) for row in rows]} if listing else {})
            )
            return
        if status:
            print_text(f"The cluster answers, and helm is {await work.helm.version()}")
        if listing:
            print_table([[name.upper() for name in fields], *([str(cell) for cell in row] for row in rows)])

    _run(target, look)


def _report(tests: maintenance.Tests) -> None:
    print_text(f"{len(tests.passed)} passed, {len(tests.failed)} failed, {len(tests.skipped)} skipped")
    if tests.failed:
        raise MoorageError("\n".join(f"{release}: {reason}" for release, reason in tests.failed.items()))


def _run(target: Target, task: Callable[[Workspace], Awaitable[Result]], meter: Meter | None = None) -> Result:
    kubeconfig = Kubeconfig(_kubeconfig_paths(target), context=target.context, token=target.bearer_token)
    with _showing() as show:

        def downloading(doing: str, done: int, _total: int) -> None:
            if not done:
                show(Note(None, "working", doing))

        async def run() -> Result:
            # So that helm is stopped, and the lock given back, as after Ctrl-C.
            asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, signal.raise_signal, signal.SIGINT)
            setup = chart_setup(documents.settings(), downloading, for_others=False)
            async with Workspace(kubeconfig, setup, show, meter) as work:
                return await task(work)

        return asyncio.run(run())


def _kubeconfig_paths(target: Target) -> list[Path]:
    if target.cluster:
        from moorage.cli import shell  # It imports the client and cryptography, which only --cluster needs.

        return [shell.kubeconfig_of(target.cluster, documents.settings())]
    if target.kubeconfig:
        return [target.kubeconfig]
    named = [Path(item) for item in os.environ.get("KUBECONFIG", "").split(os.pathsep) if item]
    return named or [Path.home() / ".kube/config"]


@contextmanager
def _showing() -> Iterator[Callable[[Note], None]]:
    """Each release's progress: live rows on a terminal, and plain lines elsewhere."""
    started, live = time.monotonic(), None
    if sys.stderr.isatty():
        from moorage.cli.live_rows import LiveRows  # Importing Rich takes a tenth of an unchanged apply.

        live = LiveRows()

    def show(note: Note) -> None:
        clock = f"{time.monotonic() - started:5.1f}s"
        if not (live and live.console.is_interactive):
            say(f"{clock} {note}")
            return
        live.rows.pop(None, None)
        if note.level == "working":
            live.rows[note.release] = (str(note), 0, 0)
            return
        if note.level != "warning":
            live.rows.pop(note.release, None)
        live.leave(note.level, clock, str(note))

    with live if live and live.console.is_interactive else nullcontext():
        yield show
