from collections.abc import Callable, Sequence
from typing import Annotated, Any

import typer

from moorage.cli import options, rollouts
from moorage.cli.armada import bundling
from moorage.cli.connect import connect
from moorage.cli.options import Format, Output, Wait, Yes
from moorage.cli.output import confirm, print_diff, print_json, print_record, print_records, print_result, print_table
from moorage.cli.progress import Progress
from moorage.client import Client, MemberPlan, Operation, OperationFailedError
from moorage.client.federations import Waiting
from moorage.model.errors import MoorageError

app = options.group()
Name = Annotated[str, typer.Argument(help="The federation's name or UUID.")]
Clusters = Annotated[list[str], typer.Argument(metavar="CLUSTER...", autocompletion=options.complete_cluster)]
Manifest = Annotated[str, typer.Argument(metavar="FILE", help="An Armada manifest. Its charts are sent with it.")]
Settings = Annotated[
    list[str] | None, typer.Option("--set", metavar="KIND:NAME:PATH=VALUE", help="An override for every member.")
]
Overrides = Annotated[
    list[str] | None,
    typer.Option("--set-for", metavar="MEMBER=KIND:NAME:PATH=VALUE", help="An override for one member."),
]
Canary = Annotated[str | None, typer.Option(help="The member that goes first, alone; by default the first to join.")]
AtOnce = Annotated[int, typer.Option("--batch", min=1, help="How many members make each later wave.")]
_COLUMNS = {"NAME": "name", "UUID": "uuid", "STATUS": "status", "HEALTH": "health_status", "REASON": "status_reason"}


@app.command()
def create(
    name: Annotated[str, typer.Argument(help="The federation's name.")],
    host: Annotated[str, typer.Option(help="The cluster that holds the inventory.")],
    member: Annotated[list[str] | None, typer.Option(help="A member, which the host may be; may be repeated.")] = None,
    wait: Wait = True,
    output: Output = Format.TABLE,
) -> None:
    """Make a federation."""
    made = _follow(lambda client, how: client.federations.create(name, host=host, members=member or (), **how), wait)
    print_result(made, _COLUMNS, output)


@app.command()
def join(name: Name, clusters: Clusters, wait: Wait = True, output: Output = Format.TABLE) -> None:
    """Add members. They get the last manifest that reached all the others."""
    print_result(_follow(lambda c, how: c.federations.update(name, join=clusters, **how), wait), _COLUMNS, output)


@app.command()
def leave(name: Name, clusters: Clusters, wait: Wait = True, output: Output = Format.TABLE) -> None:
    """Take members out. Their workloads stay."""
    print_result(_follow(lambda c, how: c.federations.update(name, leave=clusters, **how), wait), _COLUMNS, output)


@app.command("list")
def list_federations(output: Output = Format.TABLE) -> None:
    """List the federations."""
    with connect() as client:
        print_records(client.federations.list(), _COLUMNS, output)


@app.command()
def show(name: Name, output: Output = Format.TABLE) -> None:
    """Show one federation, with its members."""
    with connect() as client:
        found = client.federations.get(name)
    print_record(found, output, omit=("members", "member_ids", "health_status_reason"))
    if output is Format.TABLE:
        keys = ("name", "uuid", "coe_version", "status", "health_status")
        print()
        print_table(
            [["MEMBER", "UUID", "VERSION", "STATUS", "HEALTH"], *([m[k] or "-" for k in keys] for m in found.members)]
        )


@app.command()
def delete(name: Name, wait: Wait = True, yes: Yes = False) -> None:
    """Delete a federation. Its clusters and their workloads stay."""
    confirm(f"Delete the federation {name}?", yes=yes)
    _roll(lambda client, how: client.federations.delete(name, **how), wait, Format.TABLE)


@app.command()
def apply(
    name: Name,
    file: Manifest,
    settings: Settings = None,
    overrides: Overrides = None,
    canary: Canary = None,
    batch: AtOnce = 1,
    wait: Wait = True,
    output: Output = Format.TABLE,
) -> None:
    """Roll a manifest over the members in waves, and stop at the first failure."""
    chosen = _apply_options(settings, overrides, canary, batch)
    manifest, charts = bundling.read(file)
    _roll(lambda c, how: c.federations.apply(name, manifest, charts=charts, options=chosen, **how), wait, output)


@app.command()
def plan(
    name: Name,
    file: Manifest,
    settings: Settings = None,
    overrides: Overrides = None,
    canary: Canary = None,
    batch: AtOnce = 1,
    output: Output = Format.TABLE,
) -> None:
    """Show what an apply would change on each member."""
    chosen = _apply_options(settings, overrides, canary, batch)
    manifest, charts = bundling.read(file)
    with connect(timeout=3600) as client:
        _print_plans(client.federations.plan(name, manifest, charts=charts, options=chosen), output, force=False)


@app.command()
def upgrade(
    name: Name,
    template: rollouts.NewTemplate,
    canary: Canary = None,
    batch: AtOnce = 1,
    soak: Annotated[str | None, typer.Option(help="How long each wave must stay healthy, such as 10m.")] = None,
    max_batch_size: rollouts.BatchSize = 1,
    dry_run: rollouts.DryRun = False,
    force: rollouts.Force = False,
    rollback: rollouts.GoBack = False,
    wait: Wait = True,
    output: Output = Format.TABLE,
) -> None:
    """Check every member, and then upgrade them in waves."""
    chosen = {"canary": canary, "members_at_once": batch, "max_batch_size": max_batch_size}
    chosen |= {"force": force, "rollback": rollback}
    chosen["soak_seconds"] = int(options.duration(soak, "--soak").total_seconds()) if soak else 0
    if dry_run:
        with connect(timeout=3600) as client:
            _print_plans(client.federations.plan_upgrade(name, template, options=chosen), output, force=force)
    else:
        _roll(lambda client, how: client.federations.upgrade(name, template, options=chosen, **how), wait, output)


@app.command()
def resume(name: Name, wait: Wait = True, output: Output = Format.TABLE) -> None:
    """Continue an apply or an upgrade that failed or was cancelled."""
    _roll(lambda client, how: client.federations.resume(name, **how), wait, output)


def _apply_options(
    settings: list[str] | None, overrides: list[str] | None, canary: str | None, batch: int
) -> dict[str, Any]:
    by_member: dict[str, list[str]] = {}
    for item in overrides or ():
        for member, setting in options.pairs([item], "--set-for").items():
            by_member.setdefault(member, []).append(setting)
    return {"set": settings or [], "overrides": by_member, "canary": canary, "members_at_once": batch}


def _follow(work: Callable[[Client, Waiting], Any], wait: bool) -> Any:
    with connect(timeout=3600) as client, Progress() as progress:
        return work(client, {"wait": wait, "on_progress": progress.follow})


def _roll(work: Callable[[Client, Waiting], Operation], wait: bool, output: Format) -> None:
    def report(operation: Operation) -> None:
        if output is Format.JSON:
            print_json(operation.raw)
        elif not wait:
            print(operation.id)
        elif operation.members:
            rows = [
                [m["name"], str(m["wave"]), m["state"], (m["reason"] or "").partition("\n")[0]]
                for m in operation.members
            ]
            print_table([["MEMBER", "WAVE", "STATE", "REASON"], *rows])

    try:
        report(_follow(work, wait))
    except OperationFailedError as failure:
        report(failure.operation)
        raise MoorageError(
            f"{failure}\nTo continue: moorage federation resume {failure.operation.cluster_name}"
        ) from None


def _print_plans(members: Sequence[MemberPlan], output: Format, *, force: bool) -> None:
    if output is Format.JSON:
        print_json([member.raw for member in members])
    for member in members if output is Format.TABLE else ():
        print(f"== {member.name} (wave {member.wave})")
        for change in member.changes:
            print(f"# {change['action']} {change['release']}" + (f": {change['reason']}" if change["reason"] else ""))
            print_diff(change["diff"])
        if member.upgrade:
            rollouts.print_plan(member.upgrade)
        print(f"Error: {member.error}\n" if member.error else "")
    failing = [
        member.name
        for member in members
        if member.error
        or any(change["action"] == "fail" for change in member.changes)
        or (member.upgrade and member.upgrade.obstacles and not force)
    ]
    if failing:
        raise MoorageError(f"It would not go through on {', '.join(failing)}")
