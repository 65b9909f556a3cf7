from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Annotated, Any

import typer

from moorage.cli import options, rollouts
from moorage.cli.armada import documents
from moorage.cli.armada.options import SETTING
from moorage.cli.connect import connect
from moorage.cli.options import Format, Output, Wait, Yes
from moorage.cli.output import (
    confirm,
    print_diff,
    print_json,
    print_operation,
    print_record,
    print_records,
    print_rows,
    print_text,
)
from moorage.cli.progress import with_progress
from moorage.client import MemberPlan, Operation, OperationFailedError
from moorage.client.federations import Federations
from moorage.model.errors import MoorageError

app = options.group()
Name = Annotated[str, typer.Argument(help="The federation's name or UUID.")]
Clusters = Annotated[list[str], typer.Argument(metavar="CLUSTER...", autocompletion=options.complete_cluster)]
Manifest = Annotated[str, typer.Argument(metavar="FILE", help="An Armada manifest. Its charts are sent with it.")]
_COLUMNS = {"NAME": "name", "UUID": "uuid", "STATUS": "status", "HEALTH": "health_status", "REASON": "status_reason"}


@dataclass(kw_only=True)
class Waves:
    canary: Annotated[str | None, typer.Option(help="The member that goes first; by default the first to join.")] = None
    members_at_once: Annotated[int, typer.Option("--batch", min=1, help="How many members make each later wave.")] = 1
    in_window: Annotated[
        bool, typer.Option("--in-window", help="Have each member wait for its maintenance window.")
    ] = False


@dataclass(kw_only=True)
class Rollout(Waves):
    file: Manifest
    set: Annotated[list[str] | None, typer.Option(metavar=SETTING, help="An override for every member.")] = None
    set_for: Annotated[list[str] | None, typer.Option(metavar=f"MEMBER={SETTING}", help="An override for one.")] = None

    def arguments(self) -> dict[str, Any]:
        """For the client's `apply` and `plan`."""
        by_member: dict[str, list[str]] = {}
        for item in self.set_for or ():
            for member, setting in options.pairs([item], "--set-for").items():
                by_member.setdefault(member, []).append(setting)
        manifest, charts = documents.bundle(self.file)
        waves = {"canary": self.canary, "members_at_once": self.members_at_once, "in_window": self.in_window}
        return {"manifest": manifest, "charts": charts, "options": {"set": self.set, "overrides": by_member, **waves}}


@app.command()
def create(
    name: Annotated[str, typer.Argument(help="The federation's name.")],
    host: Annotated[str, typer.Option(help="The cluster that holds the inventory.")],
    member: Annotated[list[str] | None, typer.Option(help="A member, which the host may be; repeatable.")] = None,
    wait: Wait = True,
    output: Output = Format.TABLE,
) -> None:
    """Make a federation."""
    made = with_progress(_federations().create)(name, host=host, members=member or (), wait=wait)
    print_records(made, _COLUMNS, output)


@app.command()
def join(name: Name, clusters: Clusters, wait: Wait = True, output: Output = Format.TABLE) -> None:
    """Add members. They get the last manifest that all the others took."""
    print_records(with_progress(_federations().update)(name, join=clusters, wait=wait), _COLUMNS, output)


@app.command()
def leave(name: Name, clusters: Clusters, wait: Wait = True, output: Output = Format.TABLE) -> None:
    """Take members out. Their workloads stay."""
    print_records(with_progress(_federations().update)(name, leave=clusters, wait=wait), _COLUMNS, output)


@app.command("list")
def list_federations(output: Output = Format.TABLE) -> None:
    """List the federations."""
    print_records(connect().federations.list(), _COLUMNS, output)


@app.command()
def show(name: Name, output: Output = Format.TABLE) -> None:
    """Show one federation, with its members."""
    found = connect().federations.get(name)
    print_record(found, output, omit=("members", "member_ids", "health_status_reason"))
    if output is Format.TABLE:
        columns = {"MEMBER": "name", "UUID": "uuid", "VERSION": "coe_version", "STATUS": "status"}
        print()
        print_rows(found.members, {**columns, "HEALTH": "health_status"})


@app.command()
def delete(name: Name, wait: Wait = True, yes: Yes = False) -> None:
    """Delete a federation. Its clusters and their workloads stay."""
    confirm(f"Delete the federation {name}?", yes=yes)
    _roll(partial(_federations().delete, name), wait, Format.TABLE)


@app.command()
def apply(name: Name, rollout: Rollout, wait: Wait = True, output: Output = Format.TABLE) -> None:
    """Roll a manifest over the members in waves, and stop at the first failure."""
    arguments = rollout.arguments()
    _roll(partial(_federations().apply, name, **arguments), wait, output)


@app.command()
def plan(name: Name, rollout: Rollout, output: Output = Format.TABLE) -> None:
    """Show what an apply would change on each member."""
    arguments = rollout.arguments()
    _print_plans(_federations().plan(name, **arguments), output, force=False)


@app.command()
def upgrade(
    name: Name,
    template: rollouts.NewTemplate,
    waves: Waves,
    how: rollouts.UpgradeOptions,
    soak: Annotated[str | None, typer.Option(help="How long each wave must stay healthy, such as 10m.")] = None,
    dry_run: rollouts.DryRun = False,
    wait: Wait = True,
    output: Output = Format.TABLE,
) -> None:
    """Check every member, and then upgrade them in waves."""
    seconds = int(options.duration(soak, "--soak").total_seconds()) if soak else 0
    chosen = vars(waves) | vars(how) | {"soak_seconds": seconds}
    if dry_run:
        _print_plans(_federations().plan_upgrade(name, template, options=chosen), output, force=how.force)
    else:
        _roll(partial(_federations().upgrade, name, template, options=chosen), wait, output)


@app.command()
def resume(name: Name, wait: Wait = True, output: Output = Format.TABLE) -> None:
    """Continue an apply or an upgrade that failed or was cancelled."""
    _roll(partial(_federations().resume, name), wait, output)


def _federations() -> Federations:
    """A request may wait for every member's pre-flight."""
    return connect(timeout=3600).federations


def _roll(start: Callable[..., Operation], wait: bool, output: Format) -> None:
    def report(operation: Operation) -> None:
        print_operation(operation, wait, output)
        if wait and output is Format.TABLE and operation.members:
            print_rows(operation.members, {"MEMBER": "name", "WAVE": "wave", "STATE": "state", "REASON": "reason"})

    try:
        report(with_progress(start)(wait=wait))
    except OperationFailedError as failure:
        report(failure.operation)
        name = failure.operation.cluster_name
        raise MoorageError(f"{failure}\nTo continue: moorage federation resume {name}") from None


def _print_plans(members: Sequence[MemberPlan], output: Format, *, force: bool) -> None:
    if output is Format.JSON:
        print_json([member.raw for member in members])
    for member in members if output is Format.TABLE else ():
        print_text(f"== {member.name} (wave {member.wave})")
        for change in member.changes:
            print_text(
                f"# {change['action']} {change['release']}" + (f": {change['reason']}" if change["reason"] else "")
            )
            print_diff(change["diff"])
        if member.upgrade:
            rollouts.print_plan(member.upgrade)
        print_text(f"Error: {member.error}\n" if member.error else "")
    failing = [
        member.name
        for member in members
        if member.error
        or any(change["action"] == "fail" for change in member.changes)
        or (member.upgrade and member.upgrade.obstacles and not force)
    ]
    if failing:
        raise MoorageError(f"It would not go through on {', '.join(failing)}")
