"""Results go to standard output; all else, questions included, goes to standard error."""

import json
import os
import re
import sys
from collections.abc import Mapping, Sequence
from enum import StrEnum
from functools import cache
from typing import Any

import typer

_CONTROL = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")
_COLOURS = {"+": "\x1b[32m", "-": "\x1b[31m", "@": "\x1b[36m"}


class Format(StrEnum):
    TABLE = "table"
    JSON = "json"


def say(message: str) -> None:
    print(printable(message), file=sys.stderr, flush=True)


def print_text(text: str, end: str = "\n") -> None:
    """A result that may hold users' text."""
    print(printable(text), end=end, flush=True)


@cache
def warn(message: str) -> None:
    """Once, though a warning may come both in a reply and as an event."""
    say(f"Warning: {message}")


def printable(text: str) -> str:
    """Users' text must not steer the terminal."""
    return _CONTROL.sub(lambda match: repr(match[0])[1:-1], text)


def confirm(question: str, *, yes: bool) -> None:
    if not yes and sys.stdin.isatty():
        typer.confirm(printable(question), abort=True, err=True)


def print_json(value: object) -> None:
    print(json.dumps(value, indent=2))


def print_records(found: Any, columns: Mapping[str, str], output: Format) -> None:
    """A list of the client's records, or the one that a command has made or changed."""
    raw = [record.raw for record in found] if isinstance(found, Sequence) else found.raw
    if output is Format.JSON:
        print_json(raw)
    else:
        print_rows(raw if isinstance(raw, list) else [raw], columns)


def print_operation(operation: Any, wait: bool, output: Format = Format.TABLE) -> None:
    """With --no-wait the result is the id, for `moorage operation wait`."""
    if output is Format.JSON:
        print_json(operation.raw)
    elif not wait:
        print(operation.id)


def print_rows(items: Sequence[Mapping[str, Any]], columns: Mapping[str, str]) -> None:
    """`columns` gives the field under each heading. The last may be long, and shows its first line."""
    rows = [[_text(item[field]).partition("\n")[0] for field in columns.values()] for item in items]
    print_table([list(columns), *rows])


def print_record(record: Any, output: Format, *, omit: tuple[str, ...] = ()) -> None:
    if output is Format.JSON:
        print_json(record.raw)
    else:
        print_table([[field, _text(value)] for field, value in record.raw.items() if field not in ("links", *omit)])


def print_table(rows: Sequence[Sequence[str]]) -> None:
    """Plain columns that are never cut or wrapped, so that a UUID can be copied and a line searched."""
    rows = [list(map(printable, row)) for row in rows]
    widths = [max(map(len, column)) + 3 for column in zip(*rows, strict=True)][:-1]
    for *cells, last in rows:
        start = "".join(cell.ljust(width) for cell, width in zip(cells, widths, strict=True))
        print((start + last.replace("\n", "\n" + " " * len(start))).rstrip())


def print_diff(diff: str) -> None:
    is_coloured = sys.stdout.isatty() and not os.environ.get("NO_COLOR")
    for line in printable(diff).splitlines():
        print(f"{_COLOURS[line[0]]}{line}\x1b[0m" if is_coloured and line[:1] in _COLOURS else line)


def _text(value: object) -> str:
    if isinstance(value, dict):
        return "\n".join(f"{key}={item}" for key, item in value.items()) or "-"
    if isinstance(value, list):
        return ", ".join(map(str, value)) or "-"
    if isinstance(value, bool):
        return str(value).lower()
    return "-" if value is None else str(value)
