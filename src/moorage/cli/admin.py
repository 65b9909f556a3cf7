"""Commands for the operator: quotas, services, stats and the audit trail."""

from typing import Annotated

import typer

from moorage.cli import options
from moorage.cli.connect import connect
from moorage.cli.options import Format, Output, Project
from moorage.cli.output import print_record, print_records, say

quota_app = options.group()
service_app = options.group()
_QUOTA_COLUMNS = {"PROJECT ID": "project_id", "CLUSTERS": "hard_limit"}
_SERVICE_COLUMNS = {"HOST": "host", "STATE": "state", "HEARTBEATS": "report_count", "LAST": "updated_at"}


@quota_app.command("set")
def set_quota(
    project: Project,
    clusters: Annotated[int, typer.Argument(min=0, help="The most clusters that it may have.")],
    output: Output = Format.TABLE,
) -> None:
    """Set a project's quota. Clusters that it already has stay."""
    print_records(connect().quotas.set(project, clusters), _QUOTA_COLUMNS, output)


@quota_app.command("list")
def list_quotas(output: Output = Format.TABLE) -> None:
    """List the quotas that are set."""
    print_records(connect().quotas.list(), _QUOTA_COLUMNS, output)


@quota_app.command("show")
def show_quota(project: Project, output: Output = Format.TABLE) -> None:
    """Show a project's quota, which may be the default."""
    print_records(connect().quotas.get(project), _QUOTA_COLUMNS, output)


@quota_app.command("delete")
def delete_quota(project: Project) -> None:
    """Give a project the default quota again."""
    connect().quotas.delete(project)
    say(f"The project {project} has the default quota again")


@service_app.command("list")
def list_services(output: Output = Format.TABLE) -> None:
    """List the servers, with their heartbeats."""
    print_records(connect().services(), _SERVICE_COLUMNS, output)


def stats(
    project: Annotated[str | None, typer.Option(help="Only this project's; an admin otherwise gets the total.")] = None,
    output: Output = Format.TABLE,
) -> None:
    print_record(connect().stats(project), output)


def audit(
    limit: Annotated[int, typer.Option(min=1, help="How many entries.")] = 100, output: Output = Format.TABLE
) -> None:
    names = {"TIME": "created_at", "USER": "user_name", "CALL": "call", "OUTCOME": "outcome", "SUBJECT": "subject"}
    print_records(connect().audit(limit=limit), {**names, "DETAIL": "detail"}, output)
