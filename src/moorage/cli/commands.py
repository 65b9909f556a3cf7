"""The table of commands. Each is imported only when it is named, so `--help` and `apply` pay for no other."""

import inspect
import pkgutil
from typing import Any

import typer
from typer.core import TyperCommand, TyperGroup

from moorage.cli import options

# A function or a group under moorage.cli, and the first line of its help. A function's docstring is the rest.
COMMANDS = {
    "up": ("up:up", "Make a cluster, and start a server if none runs."),
    "down": ("down:down", "Delete a cluster, or all the local ones."),
    "env": ("env:env", "Print the shell's settings for a cluster."),
    "ui": ("ui:ui", "Open the dashboard, signed in."),
    "serve": ("serve:serve", "Run the server in the foreground."),
    "server": ("server:app", "Start, stop and inspect this machine's background server."),
    "doctor": ("doctor:doctor", "Say what this host lacks, and how to get it."),
    "stats": ("admin:stats", "Count the clusters and their nodes."),
    "audit": ("admin:audit", "Show who did what, newest first."),
    "apply": ("armada.commands:apply", "Install or upgrade an Armada manifest's charts."),
    "plan": ("armada.commands:plan", "Show what an apply would install, change, repair or remove."),
    "render": ("armada.render:render", "Print a site's documents after Deckhand's layering and substitution."),
    "validate": ("armada.commands:validate", "Check an Armada manifest's documents."),
    "rollback": ("armada.commands:rollback", "Take a release back to an earlier revision."),
    "delete": ("armada.commands:delete", "Uninstall a manifest's releases, or named ones."),
    "tiller": ("armada.commands:tiller", "List Helm's releases, or check that Helm can work."),
    "test": ("armada.commands:run_tests", "Run the Helm tests of a manifest's releases, or of one."),
    "cluster": ("cluster:app", "Make, inspect, change and delete clusters."),
    "template": ("template:app", "Make, inspect, change and delete cluster templates."),
    "nodegroup": ("nodegroup:app", "Make, inspect, change and delete a cluster's node groups."),
    "snapshot": ("snapshot:app", "Take, list, download and restore snapshots of a cluster's etcd."),
    "maintenance": ("schedule:app", "See what Moorage will do by itself, and when."),
    "host": ("host:app", "Register your own servers, so that clusters can be made of them."),
    "federation": ("federation:app", "Group clusters, and roll a manifest or an upgrade over them."),
    "operation": ("operation:app", "See what was done to clusters, and what is being waited for."),
    "import": ("importing:app", "Take clusters over from a Magnum."),
    "db": ("db:app", "Upgrade, back up, restore and move the server's database, or rotate its key."),
    "user": ("user:app", "Manage the built-in users. Each has one role in one project."),
    "quota": ("admin:quota_app", "Limit how many clusters a project may have."),
    "service": ("admin:service_app", "See which servers run operations."),
}


class LazyGroup(TyperGroup):
    """`commands` holds only names and summaries, which is all that help, completion and suggestions need."""

    def __init__(self, **attributes: Any) -> None:
        super().__init__(**attributes)
        for name, (_, summary) in COMMANDS.items():
            self.add_command(TyperCommand(name, help=summary))

    def get_command(self, ctx: Any, cmd_name: str) -> Any:
        if cmd_name not in COMMANDS:
            return None
        place, summary = COMMANDS[cmd_name]
        found, holder = pkgutil.resolve_name(f"moorage.cli.{place}"), options.group()
        if isinstance(found, typer.Typer):
            holder.add_typer(found, name=cmd_name, help=summary)
        else:
            holder.command(cmd_name, help=f"{summary}\n\n{inspect.getdoc(found) or ''}")(found)
        return typer.main.get_group(holder).commands[cmd_name]

    def format_commands(self, ctx: Any, formatter: Any) -> None:
        TyperGroup(commands=dict(self.commands)).format_commands(ctx, formatter)

    def shell_complete(self, ctx: Any, incomplete: str) -> Any:
        summaries = TyperGroup(commands=dict(self.commands), params=self.params)
        return summaries.shell_complete(typer.Context(summaries, parent=ctx), incomplete)
