"""The program's own options, and the one place where a failure becomes a message and an exit code."""

import io
import sys
from typing import Annotated

import typer

import moorage
from moorage.cli import options
from moorage.cli.armada import options as armada_options
from moorage.cli.commands import LazyGroup
from moorage.cli.output import printable
from moorage.model.errors import MoorageError, UnreachableError

app = options.group(add_completion=True)


def _show_version(asked: bool) -> None:
    if asked:
        print(f"moorage {moorage.__version__}")
        raise typer.Exit


@app.callback(cls=LazyGroup)
def _options(
    command: typer.Context,
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, is_eager=True, help="Print the version.")
    ] = False,
    api: armada_options.UseApi = False,
    url: armada_options.Url = None,
    token: armada_options.Token = None,
    debug: armada_options.Debug = False,
) -> None:
    """Makes container clusters and keeps them running. Start with: moorage up"""
    if url and not api:
        raise typer.BadParameter("--url is for --api; other commands take their server from MOORAGE_URL")
    command.obj = armada_options.Remote(api, url, token, debug)


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):  # What it prints is often saved, and YAML and JSON are UTF-8.
        sys.stdout.reconfigure(encoding="utf-8")
    try:
        app(prog_name="moorage")
    except UnreachableError as error:
        start = "run `moorage server start`, and accepted work goes on"
        sys.exit(printable(f"Error: {error}; check MOORAGE_URL or, on this machine, {start}"))
    except (MoorageError, OSError) as error:
        sys.exit(printable(f"Error: {error}"))
