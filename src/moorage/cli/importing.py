from collections import Counter
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

from moorage.cli import options
from moorage.cli.options import Format, Output, PlanOnly
from moorage.cli.output import print_json, print_table, say, warn
from moorage.config import settings as settings_file
from moorage.drivers.openstack.connections import Cloud
from moorage.operations.magnum import source
from moorage.server import importing as store
from moorage.services.magnum_import import importing
from moorage.services.magnum_import.reading import Selection
from moorage.services.magnum_import.report import Report

app = options.group()
_USUAL = Path("/etc/magnum/magnum.conf")


@app.command()
def magnum(
    config: Annotated[
        list[Path] | None, typer.Option(help=f"Magnum's settings; repeatable.  [default: {_USUAL}]")
    ] = None,
    database_url: Annotated[
        str | None,
        typer.Option(envvar="MAGNUM_DATABASE_URL", help="Its database, in the place of the one named there."),
    ] = None,
    project: Annotated[str | None, typer.Option(metavar="ID", help="Only this project.")] = None,
    cluster: Annotated[str | None, typer.Option(help="Only this cluster, by its name or UUID.")] = None,
    undo: Annotated[bool, typer.Option("--undo", help="Forget what was imported. No cluster is touched.")] = False,
    dry_run: PlanOnly = False,
    output: Output = Format.TABLE,
) -> None:
    """Copy templates, clusters, quotas and CAs from Magnum. It changes nothing there, and can be repeated."""
    settings, selection = settings_file.load(), Selection(project, cluster)
    with store.opened(settings) as context:
        if undo:
            report = importing.undo(context, selection, dry_run=dry_run)
        else:
            magnums, cloud = source.read(config or [_USUAL], database_url), Cloud(dict(settings))
            report = importing.import_magnum(context, magnums, cloud, selection, dry_run=dry_run)
    if output is Format.JSON:
        print_json(asdict(report))
    else:
        _print(report, in_full=dry_run)
    for text in report.warnings:
        warn(text)
    counts = ", ".join(
        f"{count} {outcome}" for outcome, count in Counter(item.outcome for item in report.clusters).items()
    )
    verb = ("Would remove" if undo else "Would add") if dry_run else ("Removed" if undo else "Added")
    say(f"Clusters: {counts or 'none'}. {verb} templates: {report.templates}, and quotas: {report.quotas}")


def _print(report: Report, *, in_full: bool) -> None:
    rows = [["NAME", "UUID", "MADE BY", "OUTCOME", "DETAIL"]]
    for item in report.clusters:
        lists = {"Works": item.works, "Refused": item.refused, "Labels with no effect": item.idle_labels}
        details = [
            item.reason,
            *(f"{title}: {', '.join(found)}" for title, found in lists.items() if found and in_full),
        ]
        rows.append([item.name, item.uuid, item.made_by or "-", item.outcome, "\n".join(filter(None, details))])
    print_table(rows)
