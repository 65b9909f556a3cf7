"""Arguments and options that several commands share."""

import re
from collections.abc import Callable
from datetime import timedelta
from enum import StrEnum
from typing import TYPE_CHECKING, Annotated

import typer

from moorage.model.errors import MoorageError

if TYPE_CHECKING:
    from moorage.client import Client

DEFAULT_CLUSTER = "demo"
DEFAULT_TEMPLATE = "k8s-1.34"
_UNITS = {"s": 1, "m": 60, "h": 3600, "d": 86400}


class Format(StrEnum):
    TABLE = "table"
    JSON = "json"


def group(*, add_completion: bool = False) -> typer.Typer:
    # Plain help, because drawing it with Rich would double the time that it takes.
    return typer.Typer(
        no_args_is_help=True,
        add_completion=add_completion,
        rich_markup_mode=None,
        pretty_exceptions_enable=False,
        context_settings={"help_option_names": ["-h", "--help"]},
    )


def pairs(items: list[str] | None, option: str) -> dict[str, str]:
    parsed = {}
    for item in items or []:
        key, equals, value = item.partition("=")
        if not (key and equals):
            raise typer.BadParameter(f"{item!r} is not of the form KEY=VALUE", param_hint=option)
        parsed[key] = value
    return parsed


def duration(text: str, option: str) -> timedelta:
    match = re.fullmatch(r"([1-9][0-9]{0,6})([smhd])", text)
    if not match:
        raise typer.BadParameter(f"{text!r} is not a duration such as 90s, 30m, 12h or 7d", param_hint=option)
    return timedelta(seconds=int(match[1]) * _UNITS[match[2]])


def _completer(names: "Callable[[Client], list[str]]") -> Callable[[str], list[str]]:
    def complete(incomplete: str) -> list[str]:
        from moorage.cli.connect import connect  # `--help` and `apply` import this module, and need no client.

        try:
            with connect(timeout=2) as client:
                return [name for name in names(client) if name.startswith(incomplete)]
        except (MoorageError, OSError):
            return []

    return complete


complete_cluster = _completer(lambda client: [item.name for item in client.clusters.list()])
complete_template = _completer(lambda client: [item.name for item in client.templates.list()])

ClusterName = Annotated[str, typer.Argument(help="The cluster's name or UUID.", autocompletion=complete_cluster)]
Output = Annotated[Format, typer.Option("--output", "-o", help="How to print the result.")]
Wait = Annotated[bool, typer.Option(help="Show progress until it is done, or return once it is accepted.")]
Yes = Annotated[bool, typer.Option("--yes", "-y", help="Do not ask first.")]
Labels = Annotated[list[str] | None, typer.Option("--label", metavar="KEY=VALUE", help="A label; may be repeated.")]
Flavor = Annotated[str | None, typer.Option(help="The workers' flavor, such as m1.small.")]
MasterFlavor = Annotated[str | None, typer.Option(help="The masters' flavor.")]
RemoveNodes = Annotated[
    list[str] | None, typer.Option("--remove", metavar="NODE", help="A node that must go; may be repeated.")
]
RemoveLabels = Annotated[
    list[str] | None, typer.Option("--remove-label", metavar="KEY", help="A label to remove; may be repeated.")
]


def require_change(*given: object) -> None:
    if all(value is None for value in given):
        raise typer.BadParameter("nothing to change; give at least one option")
