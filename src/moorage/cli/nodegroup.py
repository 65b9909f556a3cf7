import re
from typing import Annotated

import typer

from moorage.cli import cluster as cluster_commands
from moorage.cli import options
from moorage.cli.connect import connect
from moorage.cli.options import ClusterName, Flavor, Format, Labels, Output, Wait, Yes
from moorage.cli.output import confirm, print_record, print_records, print_result
from moorage.cli.progress import Progress
from moorage.model.errors import MoorageError

app = options.group()
GroupName = Annotated[str, typer.Argument(help="The node group's name or UUID.")]
Fewest = Annotated[int | None, typer.Option("--min", min=0, help="The fewest nodes that it may have.")]
Most = Annotated[int | None, typer.Option("--max", min=0, help="The most nodes that it may have; 0 for no limit.")]
NodeLabels = Annotated[
    list[str] | None, typer.Option("--node-label", metavar="KEY=VALUE", help="A label for its nodes; may be repeated.")
]
Taints = Annotated[
    list[str] | None, typer.Option("--taint", metavar="KEY[=VALUE]:EFFECT", help="A taint; may be repeated.")
]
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


@app.command()
def create(
    cluster: ClusterName,
    name: Annotated[str, typer.Argument(help="The node group's name.")],
    nodes: Annotated[int, typer.Option(min=0, help="How many nodes.")] = 1,
    role: Annotated[str, typer.Option(help="Any word but master.")] = "worker",
    flavor: Flavor = None,
    image: Annotated[str | None, typer.Option(help="The nodes' image; by default the cluster's.")] = None,
    fewest: Fewest = None,
    most: Most = None,
    node_label: NodeLabels = None,
    taint: Taints = None,
    label: Labels = None,
    merge_labels: Annotated[
        bool, typer.Option("--merge-labels", help="Lay the labels over the cluster's, instead of replacing them.")
    ] = False,
    wait: Wait = True,
    output: Output = Format.TABLE,
) -> None:
    """Add a group of nodes to a cluster."""
    labels, node_labels = options.pairs(label, "--label"), options.pairs(node_label, "--node-label")
    taints = _taints(taint)
    with connect() as client, Progress() as progress:
        group = client.nodegroups.create(
            cluster,
            name,
            node_count=nodes,
            role=role,
            flavor_id=flavor,
            image_id=image,
            min_node_count=fewest or 0,
            max_node_count=most,
            node_labels=node_labels,
            node_taints=taints,
            labels=labels or None,
            merge_labels=merge_labels,
            wait=wait,
            on_progress=progress.follow,
        )
    print_result(group, _COLUMNS, output)


@app.command("list")
def list_nodegroups(cluster: ClusterName, output: Output = Format.TABLE) -> None:
    """List a cluster's node groups."""
    with connect() as client:
        print_records(client.nodegroups.list(cluster), _COLUMNS, output)


@app.command()
def show(cluster: ClusterName, name: GroupName, output: Output = Format.TABLE) -> None:
    """Show one node group."""
    with connect() as client:
        print_record(client.nodegroups.get(cluster, name), output)


@app.command()
def update(
    cluster: ClusterName,
    name: GroupName,
    fewest: Fewest = None,
    most: Most = None,
    node_label: NodeLabels = None,
    remove_node_label: Annotated[list[str] | None, typer.Option(metavar="KEY", help="A node label to remove.")] = None,
    taint: Taints = None,
    remove_taint: Annotated[list[str] | None, typer.Option(metavar="KEY", help="A taint to remove.")] = None,
    label: Labels = None,
    remove_label: options.RemoveLabels = None,
    wait: Wait = True,
    output: Output = Format.TABLE,
) -> None:
    """Change a group's bounds, labels or taints, in place. The count moves into new bounds."""
    options.require_change(fewest, most, node_label, remove_node_label, taint, remove_taint, label, remove_label)
    labels, node_labels = options.pairs(label, "--label"), options.pairs(node_label, "--node-label")
    taints = _taints(taint)
    with connect() as client, Progress() as progress:
        old = client.nodegroups.get(cluster, name)
        for key in set(remove_node_label or ()) - old.node_labels.keys():
            raise MoorageError(f"The node group {old.name} has no node label {key!r}")
        for key in set(remove_taint or ()) - {item["key"] for item in old.node_taints}:
            raise MoorageError(f"The node group {old.name} has no taint {key!r}")
        kept_labels = {key: value for key, value in old.node_labels.items() if key not in (remove_node_label or ())}
        dropped = {*(remove_taint or ()), *(item["key"] for item in taints)}
        kept_taints = [item for item in old.node_taints if item["key"] not in dropped]
        group = client.nodegroups.update(
            cluster,
            name,
            min_node_count=fewest,
            max_node_count=most,
            node_labels=kept_labels | node_labels if node_label or remove_node_label else None,
            node_taints=[*kept_taints, *taints] if dropped else None,
            set_labels=labels,
            remove_labels=remove_label or (),
            wait=wait,
            on_progress=progress.follow,
        )
    print_result(group, _COLUMNS, output)


@app.command()
def resize(
    cluster: ClusterName,
    name: GroupName,
    count: Annotated[int, typer.Argument(min=0, help="How many nodes it is to have.")],
    remove: options.RemoveNodes = None,
    wait: Wait = True,
) -> None:
    """Add or remove nodes. A node is drained before it goes."""
    cluster_commands.resize(cluster, count, name, remove, wait)


@app.command()
def delete(cluster: ClusterName, name: GroupName, wait: Wait = True, yes: Yes = False) -> None:
    """Drain and delete a group's nodes, and the group."""
    with connect() as client:
        group = client.nodegroups.get(cluster, name)
        confirm(f"Delete {group.name}, and all the data on its nodes?", yes=yes)
        with Progress() as progress:
            operation = client.nodegroups.delete(cluster, group.uuid, wait=wait, on_progress=progress.follow)
    if not wait:
        print(operation.id)


def _taints(items: list[str] | None) -> list[dict[str, str]]:
    taints = []
    for item in items or ():
        match = re.fullmatch(r"(?P<key>[^=:]+)(=(?P<value>[^:]*))?:(?P<effect>\w+)", item)
        if not match:
            raise typer.BadParameter(f"{item!r} is not of the form KEY[=VALUE]:EFFECT", param_hint="--taint")
        taints.append({name: text for name, text in match.groupdict().items() if text})
    return taints
