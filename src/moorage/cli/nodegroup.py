import re
from dataclasses import dataclass
from typing import Annotated, Any

import typer

from moorage.cli import cluster as cluster_commands
from moorage.cli import options, shrinking
from moorage.cli.connect import connect
from moorage.cli.options import ClusterName, Flavor, Format, Labels, Output, Wait, Yes
from moorage.cli.output import confirm, print_operation, print_record, print_records
from moorage.cli.progress import with_progress
from moorage.model.errors import MoorageError

app = options.group()
GroupName = Annotated[str, typer.Argument(help="The node group's name or UUID.")]
NodeLabels = Annotated[list[str] | None, typer.Option(metavar="KEY=VALUE", help="A label for its nodes; repeatable.")]
Taints = Annotated[list[str] | None, typer.Option(metavar="KEY[=VALUE]:EFFECT", help="A taint; repeatable.")]
_COLUMNS = {
    "NAME": "name",
    "UUID": "uuid",
    "ROLE": "role",
    "FLAVOR": "flavor_id",
    "NODES": "node_count",
    "MIN": "min_node_count",
    "MAX": "max_node_count",
    "STATUS": "status",
}


@dataclass(kw_only=True)
class Bounds:
    min_node_count: Annotated[int | None, typer.Option("--min", min=0, help="The fewest nodes it may have.")] = None
    max_node_count: Annotated[int | None, typer.Option("--max", min=0, help="The most; 0 for no limit.")] = None


@dataclass(kw_only=True)
class GroupFields(Bounds):
    """Under the API's names."""

    node_count: Annotated[int, typer.Option("--nodes", min=0, help="How many nodes.")] = 1
    role: Annotated[str, typer.Option(help="Any word but master.")] = "worker"
    flavor_id: Flavor = None
    image_id: Annotated[str | None, typer.Option("--image", help="The nodes' image; by default the cluster's.")] = None
    merge_labels: Annotated[bool, typer.Option("--merge-labels", help="Add the labels to the cluster's.")] = False


@app.command()
def create(
    cluster: ClusterName,
    name: Annotated[str, typer.Argument(help="The node group's name.")],
    fields: GroupFields,
    node_label: NodeLabels = None,
    taint: Taints = None,
    label: Labels = None,
    wait: Wait = True,
    output: Output = Format.TABLE,
) -> None:
    """Add a group of nodes to a cluster."""
    given: dict[str, Any] = {"labels": options.pairs(label, "--label") or None, **vars(fields)}
    given |= {"node_labels": options.pairs(node_label, "--node-label"), "node_taints": _taints(taint)}
    print_records(with_progress(connect().nodegroups.create)(cluster, name, wait=wait, **given), _COLUMNS, output)


@app.command("list")
def list_nodegroups(cluster: ClusterName, output: Output = Format.TABLE) -> None:
    """List a cluster's node groups."""
    print_records(connect().nodegroups.list(cluster), _COLUMNS, output)


@app.command()
def show(cluster: ClusterName, name: GroupName, output: Output = Format.TABLE) -> None:
    """Show one node group."""
    print_record(connect().nodegroups.get(cluster, name), output)


@app.command()
def update(
    cluster: ClusterName,
    name: GroupName,
    bounds: Bounds,
    labels: options.LabelChanges,
    node_label: NodeLabels = None,
    remove_node_label: Annotated[list[str] | None, typer.Option(metavar="KEY", help="A node label to remove.")] = None,
    taint: Taints = None,
    remove_taint: Annotated[list[str] | None, typer.Option(metavar="KEY", help="A taint to remove.")] = None,
    wait: Wait = True,
    output: Output = Format.TABLE,
    yes: Yes = False,
) -> None:
    """Change a group's bounds, labels or taints, in place. The count moves into new bounds."""
    given = vars(bounds) | labels.arguments(*vars(bounds).values(), node_label, remove_node_label, taint, remove_taint)
    node_labels, taints = options.pairs(node_label, "--node-label"), _taints(taint)
    client = connect()
    old = client.nodegroups.get(cluster, name)
    for key in set(remove_node_label or ()) - old.node_labels.keys():
        raise MoorageError(f"The node group {old.name} has no node label {key!r}")
    for key in set(remove_taint or ()) - {item["key"] for item in old.node_taints}:
        raise MoorageError(f"The node group {old.name} has no taint {key!r}")
    if bounds.max_node_count and old.min_node_count <= bounds.max_node_count < old.node_count:
        shrinking.ask_first(client, cluster, bounds.max_node_count, name, yes=yes)
    kept_labels = {key: value for key, value in old.node_labels.items() if key not in (remove_node_label or ())}
    dropped = {*(remove_taint or ()), *(item["key"] for item in taints)}
    kept_taints = [item for item in old.node_taints if item["key"] not in dropped]
    given["node_labels"] = kept_labels | node_labels if node_label or remove_node_label else None
    given["node_taints"] = [*kept_taints, *taints] if dropped else None
    print_records(with_progress(client.nodegroups.update)(cluster, name, wait=wait, **given), _COLUMNS, output)


@app.command()
def resize(
    cluster: ClusterName,
    name: GroupName,
    count: Annotated[int, typer.Argument(min=0, help="How many nodes it is to have.")],
    remove: options.RemoveNodes = None,
    wait: Wait = True,
    dry_run: options.PlanOnly = False,
    yes: Yes = False,
) -> None:
    """Add or remove nodes. A node is drained before it goes."""
    cluster_commands.resize(cluster, count, name, remove, wait, dry_run, yes)


@app.command()
def delete(cluster: ClusterName, name: GroupName, wait: Wait = True, yes: Yes = False) -> None:
    """Drain and delete a group's nodes, and the group."""
    client = connect()
    group = client.nodegroups.get(cluster, name)
    confirm(f"Delete {group.name}, and all the data on its nodes?", yes=yes)
    print_operation(with_progress(client.nodegroups.delete)(cluster, group.uuid, wait=wait), wait)


def _taints(items: list[str] | None) -> list[dict[str, str]]:
    taints = []
    for item in items or ():
        match = re.fullmatch(r"(?P<key>[^=:]+)(=(?P<value>[^:]*))?:(?P<effect>\w+)", item)
        if not match:
            raise typer.BadParameter(f"{item!r} is not of the form KEY[=VALUE]:EFFECT", param_hint="--taint")
        taints.append({name: text for name, text in match.groupdict().items() if text})
    return taints
