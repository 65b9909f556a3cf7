"""`up`, `down` and `serve`."""

import os
from enum import StrEnum
from typing import Annotated

import typer

from moorage.cli.options import DEFAULT_CLUSTER, DEFAULT_TEMPLATE, Wait, Yes, complete_cluster, complete_template


class Role(StrEnum):
    API = "api"
    WORKER = "worker"
    BOTH = "both"


def up(
    name: Annotated[str, typer.Argument(help="The cluster's name.", autocompletion=complete_cluster)] = DEFAULT_CLUSTER,
    template: Annotated[
        str | None, typer.Option(help=f"Its template.  [default: {DEFAULT_TEMPLATE}]", autocompletion=complete_template)
    ] = None,
    masters: Annotated[int | None, typer.Option(min=1, help="How many masters: an odd number.  [default: 1]")] = None,
    nodes: Annotated[int | None, typer.Option(min=0, help="How many workers.  [default: 1]")] = None,
    wait: Wait = True,
) -> None:
    """Make a cluster, and start a server if none runs.

    Safe to repeat: it waits for a cluster that exists, and makes again one whose create failed.
    """
    from moorage.cli import up_down

    up_down.up(name, up_down.Shape(template, masters, nodes), wait=wait)


def down(
    name: Annotated[
        str | None, typer.Argument(help=f"The cluster.  [default: {DEFAULT_CLUSTER}]", autocompletion=complete_cluster)
    ] = None,
    everything: Annotated[
        bool, typer.Option("--all", help="Delete every local cluster, and stop the background server.")
    ] = False,
    yes: Yes = False,
) -> None:
    """Delete a cluster, or all the local ones."""
    if everything and name:
        raise typer.BadParameter("give a cluster's name or --all, not both")
    from moorage.cli import up_down

    up_down.down(None if everything else name or DEFAULT_CLUSTER, yes=yes)


def serve(
    role: Annotated[Role | None, typer.Option(help="What this replica does; by default the setting role.")] = None,
    background: Annotated[bool, typer.Option("--background", hidden=True)] = False,
) -> None:
    """Run the server in the foreground."""
    from moorage.config import settings

    loaded = settings.load()
    loaded = loaded.model_copy(update={"role": role.value}) if role else loaded
    from moorage.server import serve as server

    if background:
        os.chdir("/")  # Keep no folder of the user's busy.
    server.serve(loaded, background=background)
    os._exit(0)  # Without waiting for the thread of a step that is stuck; the next server repeats it.
