"""`cluster upgrade` and `cluster rotate-ca`."""

from dataclasses import dataclass
from typing import Annotated

import typer

from moorage.cli import options, schedule
from moorage.cli.connect import connect
from moorage.cli.options import ClusterName, Format, Output, Wait, Yes
from moorage.cli.output import confirm, print_json, print_operation, print_records, print_text, say
from moorage.cli.progress import with_progress
from moorage.client import OperationFailedError, UpgradePlan
from moorage.model.errors import MoorageError

NewTemplate = Annotated[
    str, typer.Argument(metavar="TEMPLATE", help="The template to move to.", autocompletion=options.complete_template)
]
DryRun = Annotated[bool, typer.Option("--dry-run", help="Only run the pre-flight, and print the plan.")]


@dataclass(kw_only=True)
class UpgradeOptions:
    max_batch_size: Annotated[int, typer.Option(min=1, help="How many workers of a group to replace at once.")] = 1
    force: Annotated[bool, typer.Option("--force", help="Go on despite what the pre-flight finds.")] = False
    rollback: Annotated[bool, typer.Option("--rollback", help="If it fails, go back.")] = False


def upgrade(
    cluster: ClusterName,
    template: NewTemplate,
    how: UpgradeOptions,
    nodegroup: Annotated[str | None, typer.Option(help="Only this group.")] = None,
    dry_run: DryRun = False,
    in_window: Annotated[bool, typer.Option("--in-window", help="Leave it to the maintenance window.")] = False,
    timeout: Annotated[int | None, typer.Option(min=1, help="Minutes allowed for each batch.")] = None,
    wait: Wait = True,
    output: Output = Format.TABLE,
) -> None:
    """Move a cluster to another template, replacing its nodes while it serves."""
    client = connect()
    if dry_run:
        plan = client.clusters.plan_upgrade(cluster, template, max_batch_size=how.max_batch_size, nodegroup=nodegroup)
        if output is Format.JSON:
            print_json(plan.raw)
        else:
            print_plan(plan)
        if plan.obstacles and not how.force:
            raise MoorageError("The upgrade would be refused; fix what blocks it, or add --force")
        return
    if in_window:
        due = client.schedules.upgrade(cluster, template, nodegroup=nodegroup, timeout=timeout, **vars(how))
        print_records(due, schedule.DUE_COLUMNS, output)
        return
    try:
        start = with_progress(client.clusters.upgrade)
        operation = start(cluster, template, nodegroup=nodegroup, batch_minutes=timeout, wait=wait, **vars(how))
    except OperationFailedError as failure:
        if how.rollback and failure.operation.state == "failed":
            with_progress(client.clusters.wait)(failure.operation.cluster_id)
        else:
            say("To try again, repeat this command; to go back, give it the old template.")
        raise
    print_operation(operation, wait, output)


def print_plan(plan: UpgradePlan) -> None:
    for number, step in enumerate(plan.steps, 1):
        print_text(f"{number}. {step}")
    for kind, lines in (("Warning", plan.warnings), ("Obstacle", plan.obstacles)):
        for line in lines:
            print_text(f"{kind}: {line}")


def rotate_ca(
    cluster: ClusterName,
    wait: Wait = True,
    yes: Yes = False,
    service_account_key: Annotated[
        bool, typer.Option("--service-account-key", help="Also replace the key that signs service accounts' tokens.")
    ] = False,
) -> None:
    """Replace a cluster's CAs, and with them every node."""
    client = connect()
    confirm(f"End every kubeconfig of {client.clusters.get(cluster).name}, and replace its nodes?", yes=yes)
    rotate = with_progress(client.clusters.rotate_ca)
    print_operation(rotate(cluster, service_account_key=service_account_key, wait=wait), wait)
