"""Results go to standard output; all else, questions included, goes to standard error."""

import json
import os
import sys
from collections.abc import Mapping, Sequence
from typing import Any, Protocol

import typer

from moorage.cli.options import Format

_COLOURS = {"+": "\x1b[32m", "-": "\x1b[31m", "@": "\x1b[36m"}


class _Record(Protocol):
    @property
    def raw(self) -> Mapping[str, Any]: ...


def say(message: str) -> None:
    print(message, file=sys.stderr, flush=True)


def confirm(question: str, *, yes: bool) -> None:
    if not yes and sys.stdin.isatty():
        typer.confirm(question, abort=True, err=True)


def print_json(value: object) -> None:
    print(json.dumps(value, indent=2))


def print_records(records: Sequence[_Record], columns: Mapping[str, str], output: Format) -> None:
    if output is Format.JSON:
        print_json([record.raw for record in records])
    else:
        print_rows([record.raw for record in records], columns)


def print_rows(items: Sequence[Mapping[str, Any]], columns: Mapping[str, str]) -> None:
    """`columns` gives the field under each heading. The last may be long, and shows its first line."""
    rows = [[_text(item[field]).partition("\n")[0] for field in columns.values()] for item in items]
    print_table([list(columns), *rows])


def print_record(record: _Record, output: Format, *, omit: tuple[str, ...] = ()) -> None:
    if output is Format.JSON:
        print_json(record.raw)
    else:
        print_table([[field, _text(value)] for field, value in record.raw.items() if field not in ("links", *omit)])


def print_table(rows: Sequence[Sequence[str]]) -> None:
    """Plain columns that are never cut or wrapped, so that a UUID can be copied and a line searched."""
    widths = [max(map(len, column)) + 3 for column in zip(*rows, strict=True)][:-1]
    for *cells, last in rows:
        start = "".join(cell.ljust(width) for cell, width in zip(cells, widths, strict=True))
        print((start + last.replace("\n", "\n" + " " * len(start))).rstrip())


def print_diff(diff: str) -> None:
    is_coloured = sys.stdout.isatty() and not os.environ.get("NO_COLOR")
    for line in diff.splitlines():
        print(f"{_COLOURS[line[0]]}{line}\x1b[0m" if is_coloured and line[:1] in _COLOURS else line)


def _text(value: object) -> str:
    if isinstance(value, dict):
        return "\n".join(f"{key}={item}" for key, item in value.items()) or "-"
    if isinstance(value, list):
        return ", ".join(map(str, value)) or "-"
    if isinstance(value, bool):
        return str(value).lower()
    return "-" if value is None else str(value)


def print_result(record: _Record, columns: Mapping[str, str], output: Format) -> None:
    """What a command has made or changed: one row, or the whole record in JSON."""
    if output is Format.JSON:
        print_json(record.raw)
    else:
        print_records([record], columns, output)
