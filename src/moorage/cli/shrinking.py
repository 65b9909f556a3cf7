"""Shows what a shrink would remove, and asks before one loses data."""

import sys
from collections.abc import Sequence

from moorage.cli.output import confirm, say
from moorage.client import Client


def ask_first(
    client: Client, cluster: str, count: int, group: str | None = None, remove: Sequence[str] = (), *, yes: bool
) -> None:
    """Only on a terminal, so that scripts go on working."""
    if yes or not sys.stdin.isatty():
        return
    plan = client.clusters.plan_resize(cluster, count, nodegroup=group, nodes_to_remove=remove)
    for warning in plan.warnings:
        say(f"Warning: {warning}")
    confirm("Go on?", yes=not plan.warnings)
