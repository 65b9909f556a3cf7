"""`cluster stop`, `cluster start`, `cluster schedule`, and the group `maintenance`."""

from dataclasses import dataclass
from typing import Annotated, Any

import typer

from moorage.cli import options
from moorage.cli.connect import connect
from moorage.cli.options import ClusterName, Format, Output, Wait
from moorage.cli.output import print_operation, print_record, print_records
from moorage.cli.progress import with_progress

app = options.group()
DUE_COLUMNS = {"WHEN": "time", "CLUSTER": "cluster_name", "WHAT": "action", "DETAIL": "detail"}


def _cron(flag: str, what: str) -> Any:
    return typer.Option(flag, metavar="CRON", help=f"When to {what}, such as '0 7 * * mon-fri'.")


@dataclass(kw_only=True)
class ScheduleFields:
    """Under the API's names."""

    snapshot_cron: Annotated[str | None, _cron("--snapshots", "take snapshots")] = None
    keep_snapshots: Annotated[int | None, typer.Option("--keep", min=1, help="How many of those to keep.")] = None
    stop_cron: Annotated[str | None, _cron("--stop", "stop the cluster")] = None
    start_cron: Annotated[str | None, _cron("--start", "start it")] = None
    maintenance_window: Annotated[
        str | None, typer.Option("--window", help="The weekly maintenance window, such as 'Sat 02:00-06:00'.")
    ] = None
    time_zone: Annotated[str | None, typer.Option(help="Of all these, such as Europe/Paris.  [default: UTC]")] = None


def stop(cluster: ClusterName, wait: Wait = True) -> None:
    """Hibernate a cluster. Its volumes, its address and its kubeconfigs are kept."""
    print_operation(with_progress(connect().clusters.stop)(cluster, wait=wait), wait)


def start(cluster: ClusterName, wait: Wait = True) -> None:
    """Wake a stopped cluster."""
    print_operation(with_progress(connect().clusters.start)(cluster, wait=wait), wait)


def schedule(cluster: ClusterName, fields: ScheduleFields, output: Output = Format.TABLE) -> None:
    """Show or change when a cluster gets snapshots, sleeps, and is maintained. `off` turns one off."""
    given = {name: None if value in ("off", "") else value for name, value in vars(fields).items() if value is not None}
    schedules = connect().schedules
    print_record(schedules.update(cluster, **given) if given else schedules.get(cluster), output)


@app.command("list")
def list_due(
    cluster: Annotated[
        str | None, typer.Argument(help="Only this one.", autocompletion=options.complete_cluster)
    ] = None,
    output: Output = Format.TABLE,
) -> None:
    """List the snapshots, stops, starts, upgrades and renewals that are due, the soonest first."""
    print_records(connect().schedules.due(cluster), DUE_COLUMNS, output)


@app.command()
def cancel(cluster: ClusterName) -> None:
    """Take back the upgrade that waits for a cluster's maintenance window."""
    connect().schedules.cancel_upgrade(cluster)
