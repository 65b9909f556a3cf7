from pathlib import Path
from typing import Annotated

import typer

from moorage.cli import options
from moorage.cli.output import say
from moorage.config import settings
from moorage.server import storage

app = options.group()


@app.command()
def upgrade() -> None:
    """Bring the tables up to this release. Older replicas on PostgreSQL can run meanwhile."""
    say(storage.upgrade(settings.load()))


@app.command()
def backup(file: Annotated[Path, typer.Argument(dir_okay=False, help="A new file.")]) -> None:
    """Save the database and its encryption key, while servers run."""
    storage.back_up(settings.load(), file)
    say(f"Wrote {file}. It opens every cluster's keys, so keep it as safe as those")


@app.command()
def restore(file: Annotated[Path, typer.Argument(exists=True, dir_okay=False, help="A backup.")]) -> None:
    """Fill an empty database from a backup, and put its key in place."""
    say(f"Restored {storage.restore(settings.load(), file)}; unfinished operations go on when a server starts")


@app.command()
def move(url: Annotated[str, typer.Argument(help="An empty database; PGPASSWORD can give its password.")]) -> None:
    """Copy everything to another database, such as from SQLite to PostgreSQL."""
    say(f"Copied everything to {storage.move(settings.load(), url)}; set database_url to it, and start the server")


@app.command()
def rotate_key() -> None:
    """Encrypt the database with a new key. Stop every server first; clusters keep running."""
    path = storage.rotate_key(settings.load())
    say(f"The new key is in {path}. Copy it to every other replica, start them, and take a new backup")
