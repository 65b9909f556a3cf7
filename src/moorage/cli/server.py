"""`moorage server`: this machine's background server. Clusters keep running without it."""

import time
from typing import Annotated

import typer

from moorage.cli import options
from moorage.cli.options import Format, Output
from moorage.cli.output import print_json, print_text, say
from moorage.config import settings as settings_file
from moorage.model.errors import MoorageError
from moorage.server import background
from moorage.server.home import Home

app = options.group()


@app.command()
def start() -> None:
    """Start it, unless it runs."""
    server = background.start(settings_file.load())
    print_text(f"The server runs at {server.url}, as process {server.pid}")


@app.command()
def stop() -> None:
    """Stop it. Clusters keep running, and unfinished operations go on at its next start."""
    home = Home(settings_file.load().home)
    if (server := home.running_server()) is None:
        say("No server is running")
    elif server.background:
        background.stop(home, server)
        say("Stopped the server; clusters keep running")
    else:
        raise MoorageError(f"The server was started by `moorage serve` (process {server.pid}); stop it where it runs")


@app.command()
def restart() -> None:
    """Stop it and start it, as after a change of settings or of Moorage."""
    stop()
    start()


@app.command()
def status(output: Output = Format.TABLE) -> None:
    """Say whether it runs. The exit code is 1 if it does not."""
    home = Home(settings_file.load().home)
    server = home.running_server()
    if output is Format.JSON:
        print_json({"running": bool(server), "home": str(home.path), **(server._asdict() if server else {})})
    else:
        print_text(f"Running at {server.url}, as process {server.pid}" if server else "Not running")
    raise typer.Exit(0 if server else 1)


@app.command()
def logs(
    lines: Annotated[int, typer.Option("--lines", "-n", min=1, help="How many of the last lines.")] = 100,
    follow: Annotated[bool, typer.Option("--follow", "-f", help="Go on printing new lines.")] = False,
) -> None:
    """Print its log."""
    path = Home(settings_file.load().home).server_log
    if not path.exists():
        raise MoorageError(f"There is no {path}: no background server has run here")
    while True:
        with path.open(errors="replace") as file:
            print_text("".join(file.readlines()[-lines:]), end="")
            # A full log is replaced by a new one.
            while follow and path.stat().st_size >= file.tell():
                print_text(file.read(), end="")
                time.sleep(0.2)
        if not follow:
            return
