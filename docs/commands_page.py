"""Writes the reference of commands from the CLI's own help. `make docs` runs it, and a test holds the page to it."""

import inspect
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import typer.main

from moorage.cli.main import app

_HEAD = """\
<!-- `make docs` writes this page from the code. Change a command's help instead of editing it. -->
# Command reference

This page lists every command with its arguments and options, as `--help` does. [Using the command line](cli.md)
explains what they have in common: output, exit codes, the background server and the shell's variables.
"""


def page() -> str:
    root = typer.main.get_command(app)
    context = typer.Context(root, info_name="moorage")
    return "\n".join([_HEAD, *_section(context)])


def _section(context: typer.Context) -> Iterator[str]:
    """The blocks that describe a command, and then those of each command under it."""
    command: Any = context.command
    children = [
        typer.Context(child, parent=context, info_name=name)
        for name in getattr(command, "commands", ())
        if not (child := command.get_command(context, name)).hidden
    ]
    yield f"{'#' * max(2, len(context.command_path.split()))} {context.command_path}\n"
    if command.help:
        yield f"{inspect.cleandoc(command.help).strip()}\n"
    if children:
        yield _table("Command", [(_link(child), (child.command.help or "").split("\n")[0]) for child in children])
    else:
        yield f"```text\n{' '.join([context.command_path, *command.collect_usage_pieces(context)])}\n```\n"
    records = filter(None, (parameter.get_help_record(context) for parameter in command.params))
    if rows := [(f"`{names}`", meaning) for names, meaning in records]:
        yield _table("Argument or option", rows)
    for child in children:
        yield from _section(child)


def _link(context: typer.Context) -> str:
    return f"[`{context.info_name}`](#{context.command_path.replace(' ', '-')})"


def _table(subject: str, rows: list[tuple[str, str]]) -> str:
    cells = [[" ".join(cell.split()).replace("|", r"\|") for cell in row] for row in rows]
    return f"| {subject} | Meaning |\n|---|---|\n" + "".join(f"| {name} | {meaning} |\n" for name, meaning in cells)


if __name__ == "__main__":
    Path(sys.argv[1]).write_text(page())
