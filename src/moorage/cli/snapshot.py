import sys
from datetime import datetime
from pathlib import Path
from typing import Annotated

import typer

from moorage.cli import options
from moorage.cli.connect import connect
from moorage.cli.options import ClusterName, Format, Output, Wait, Yes
from moorage.cli.output import confirm, print_operation, print_records, say
from moorage.cli.progress import with_progress
from moorage.model.errors import MoorageError
from moorage.util.files import write_private

app = options.group()
Id = Annotated[str, typer.Argument(metavar="ID", help="The snapshot's id, or its first eight characters.")]
_COLUMNS = {"ID": "id", "TAKEN": "created_at", "CAUSE": "cause", "VERSION": "coe_version", "BYTES": "size"}


@app.command()
def create(cluster: ClusterName, wait: Wait = True, output: Output = Format.TABLE) -> None:
    """Take a snapshot now. It is kept until it is deleted."""
    if wait:
        print_records(with_progress(connect().snapshots.create)(cluster), _COLUMNS, output)
    else:
        print_operation(connect().snapshots.start(cluster), wait, output)


@app.command("list")
def list_snapshots(cluster: ClusterName, output: Output = Format.TABLE) -> None:
    """List a cluster's snapshots, the newest first."""
    print_records(connect().snapshots.list(cluster), _COLUMNS, output)


@app.command()
def download(
    cluster: ClusterName,
    snapshot: Id,
    file: Annotated[Path, typer.Argument(dir_okay=False, help="A new file.")],
    encryption_config: Annotated[
        Path | None, typer.Option(dir_okay=False, help="Also write the key of the cluster's Secrets to this file.")
    ] = None,
) -> None:
    """Save a snapshot, decrypted, for `etcdctl snapshot restore`."""
    for path in filter(None, (file, encryption_config)):
        if path.exists() or not path.parent.is_dir():
            raise MoorageError(
                f"{path} exists; give a new name" if path.exists() else f"There is no folder {path.parent}"
            )
    client = connect()
    client.snapshots.download(cluster, snapshot, file)
    say(f"Wrote {file}. It holds all of the cluster's objects, so keep it as safe as a kubeconfig")
    if encryption_config and (configuration := client.snapshots.secrets_encryption(cluster)):
        write_private(encryption_config, configuration)
    elif encryption_config:
        say(f"The Secrets of {cluster} are not encrypted, so {encryption_config} is not needed")


@app.command()
def delete(cluster: ClusterName, snapshot: Id, yes: Yes = False) -> None:
    """Delete a snapshot."""
    client = connect()
    confirm(f"Delete the snapshot of {_taken(client.snapshots.get(cluster, snapshot).created_at)}?", yes=yes)
    client.snapshots.delete(cluster, snapshot)


@app.command()
def restore(cluster: ClusterName, snapshot: Id, wait: Wait = True, yes: Yes = False) -> None:
    """Bring a cluster's objects back to a snapshot. The contents of volumes are not part of it."""
    client = connect()
    found = client.snapshots.get(cluster, snapshot)
    say(
        f"This undoes every change to the objects of {cluster} since {_taken(found.created_at)}, and its API is away "
        "meanwhile. The contents of volumes are not part of a snapshot: they stay as they are now, and the volumes "
        "of claims that were deleted since do not come back."
    )
    if not (yes or sys.stdin.isatty() or sys.stdin.readline().strip().lower() in ("y", "yes")):
        raise MoorageError("Nothing was restored, since nobody confirmed it; add --yes")
    confirm("Restore it?", yes=yes)
    print_operation(with_progress(client.snapshots.restore)(found.cluster_id, found.id, wait=wait), wait)


def _taken(time: datetime) -> str:
    return f"{time.astimezone():%Y-%m-%d %H:%M:%S %Z}"
