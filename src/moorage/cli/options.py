"""Arguments and options that several commands share."""

import inspect
import re
from collections.abc import Callable
from dataclasses import dataclass, is_dataclass
from datetime import timedelta
from functools import wraps
from typing import Annotated, Any

import typer

from moorage.cli.output import Format as Format
from moorage.model.errors import MoorageError

DEFAULT_CLUSTER = "demo"
DEFAULT_TEMPLATE = "k8s-1.34"
_UNITS = {"s": 1, "m": 60, "h": 3600, "d": 86400}


class _Group(typer.Typer):
    """Typer takes options only as parameters. A command of this group may take several as one dataclass."""

    def command(self, *arguments: Any, **keywords: Any) -> Callable[[Any], Any]:
        register = super().command(*arguments, **keywords)

        def decorate(function: Any) -> Any:
            register(_spread(function))
            return function  # One command may call another.

        return decorate


def group(*, add_completion: bool = False) -> typer.Typer:
    # Plain help, because drawing it with Rich would double the time that it takes.
    return _Group(
        no_args_is_help=True,
        add_completion=add_completion,
        rich_markup_mode=None,
        pretty_exceptions_enable=False,
        context_settings={"help_option_names": ["-h", "--help"]},
    )


def _spread(command: Any) -> Any:
    declared = inspect.signature(command).parameters
    groups = [name for name in declared if is_dataclass(declared[name].annotation)]
    members = {name: inspect.signature(declared[name].annotation).parameters for name in groups}

    @wraps(command)
    def call(**given: Any) -> None:
        made = {name: declared[name].annotation(**{key: given.pop(key) for key in members[name]}) for name in groups}
        command(**given, **made)

    spread = [item for name in declared for item in members.get(name, {name: declared[name]}).values()]
    call.__annotations__ = {item.name: item.annotation for item in spread}
    call.__signature__ = inspect.Signature([item.replace(kind=item.KEYWORD_ONLY) for item in spread])  # type: ignore[attr-defined]
    return call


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


def _completer(resource: str) -> Callable[[str], list[str]]:
    def complete(incomplete: str) -> list[str]:
        from moorage.cli.connect import connect  # `--help` and `apply` import this module, and need no client.

        try:
            found = getattr(connect(timeout=2, may_start=False), resource).list()
        except (MoorageError, OSError):
            return []
        return [item.name for item in found if item.name.startswith(incomplete)]

    return complete


complete_cluster, complete_template = _completer("clusters"), _completer("templates")

ClusterName = Annotated[str, typer.Argument(help="The cluster's name or UUID.", autocompletion=complete_cluster)]
Project = Annotated[str, typer.Argument(help="The project's id, or a built-in project's name.")]
Output = Annotated[Format, typer.Option("--output", "-o", help="How to print the result.")]
Wait = Annotated[bool, typer.Option(help="Show progress until it is done, or return once it is accepted.")]
Yes = Annotated[bool, typer.Option("--yes", "-y", help="Do not ask first.")]
PlanOnly = Annotated[bool, typer.Option("--dry-run", help="Only print what would change.")]
Labels = Annotated[list[str] | None, typer.Option("--label", metavar="KEY=VALUE", help="A label; repeatable.")]
Flavor = Annotated[str | None, typer.Option("--flavor", help="The workers' flavor, such as m1.small.")]
MasterFlavor = Annotated[str | None, typer.Option("--master-flavor", help="The masters' flavor.")]
RemoveNodes = Annotated[list[str] | None, typer.Option("--remove", metavar="NODE", help="A node to go; repeatable.")]


@dataclass(kw_only=True)
class LabelChanges:
    label: Labels = None
    remove_label: Annotated[list[str] | None, typer.Option(metavar="KEY", help="A label to remove; repeatable.")] = None

    def arguments(self, *others: object) -> dict[str, Any]:
        """For the client's `update`. `others` are the command's other changes, since it needs at least one."""
        require_change(self.label, self.remove_label, *others)
        return {"set_labels": pairs(self.label, "--label"), "remove_labels": self.remove_label or ()}


def require_change(*given: object) -> None:
    if all(value is None for value in given):
        raise typer.BadParameter("nothing to change; give at least one option")
