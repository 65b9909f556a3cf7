"""The command tree, and the one place where a failure becomes a message and an exit code."""

import sys
from typing import Annotated

import typer

import moorage
from moorage.cli import (
    cluster,
    db,
    doctor,
    env,
    federation,
    lifecycle,
    nodegroup,
    operation,
    rollouts,
    site,
    template,
    ui,
    user,
)
from moorage.cli.armada import commands as armada
from moorage.cli.armada import options as armada_options
from moorage.cli.options import group
from moorage.model.errors import MoorageError

app = group("Makes container clusters and keeps them running. Start with: moorage up", add_completion=True)
for command in (lifecycle.up, lifecycle.down, env.env, ui.ui, lifecycle.serve, doctor.doctor, site.stats, site.audit):
    app.command()(command)
for work in (armada.apply, armada.plan, armada.validate, armada.rollback, armada.delete, armada.tiller):
    app.command()(work)
app.command("test")(armada.run_tests)
for change in (rollouts.upgrade, rollouts.rotate_ca):
    cluster.app.command()(change)
app.add_typer(cluster.app, name="cluster")
app.add_typer(template.app, name="template")
app.add_typer(nodegroup.app, name="nodegroup")
app.add_typer(federation.app, name="federation")
app.add_typer(operation.app, name="operation")
app.add_typer(db.app, name="db")
app.add_typer(user.app, name="user")
app.add_typer(site.quota_app, name="quota")
app.add_typer(site.service_app, name="service")


def _show_version(asked: bool) -> None:
    if asked:
        print(f"moorage {moorage.__version__}")
        raise typer.Exit


@app.callback()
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
    if url and not api:
        raise typer.BadParameter("--url is for --api; other commands take their server from MOORAGE_URL")
    command.obj = armada_options.Remote(api, url, token, debug)


def main() -> None:
    try:
        app(prog_name="moorage")
    except (MoorageError, OSError) as error:
        sys.exit(f"Error: {error}")
