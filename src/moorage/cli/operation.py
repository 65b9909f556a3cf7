from typing import Annotated

import typer

from moorage.cli import options
from moorage.cli.connect import connect
from moorage.cli.options import Format, Output
from moorage.cli.output import print_record, print_records, print_table, say
from moorage.cli.progress import with_progress

app = options.group()
OperationId = Annotated[str, typer.Argument(metavar="ID", help="The operation's id.")]
_COLUMNS = {"ID": "id", "CLUSTER": "cluster_name", "ACTION": "action", "STATE": "state", "REASON": "reason"}


@app.command("list")
def list_operations(
    cluster: Annotated[
        str | None, typer.Argument(help="Only this cluster's.", autocompletion=options.complete_cluster)
    ] = None,
    output: Output = Format.TABLE,
) -> None:
    """List operations, newest first."""
    print_records(connect().operations.list(cluster), _COLUMNS, output)


@app.command()
def show(operation_id: OperationId, output: Output = Format.TABLE) -> None:
    """Show one operation, with its events."""
    operation = connect().operations.get(operation_id)
    print_record(operation, output, omit=("events", "members", "bytes_done", "bytes_total"))
    if output is Format.TABLE:
        print()
        start = operation.created_at
        print_table([[f"{(event.time - start).total_seconds():6.1f}s", event.message] for event in operation.events])


@app.command()
def wait(operation_id: OperationId) -> None:
    """Show an operation's progress until it ends."""
    with_progress(connect().operations.wait)(operation_id)


@app.command()
def pause(operation_id: OperationId) -> None:
    """Stop a rollout from taking more nodes out."""
    connect().operations.pause(operation_id)
    say(f"It pauses after the current step; go on with: moorage operation resume {operation_id}")


@app.command()
def resume(operation_id: OperationId) -> None:
    """Let a paused rollout go on."""
    connect().operations.resume(operation_id)
    say(f"It goes on; follow it with: moorage operation wait {operation_id}")


@app.command()
def cancel(operation_id: OperationId) -> None:
    """End an operation after the current step. Nothing is undone."""
    connect().operations.cancel(operation_id)
    say("It ends after the current step")
