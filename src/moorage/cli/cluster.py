from pathlib import Path
from typing import Annotated

import typer
import yaml

from moorage.cli import options, rollouts, shell
from moorage.cli.connect import connect
from moorage.cli.options import ClusterName, Flavor, Format, Labels, MasterFlavor, Output, Wait, Yes
from moorage.cli.output import confirm, print_record, print_records, print_result, say
from moorage.cli.progress import Progress
from moorage.config import settings as settings_file
from moorage.server.home import Home
from moorage.util.files import write_private

app = options.group()
MergeLabels = Annotated[
    bool, typer.Option("--merge-labels", help="Lay the labels over the template's, instead of replacing them.")
]
Keypair = Annotated[str | None, typer.Option(help="The SSH keypair, for drivers that use one.")]
_COLUMNS = {
    "NAME": "name",
    "UUID": "uuid",
    "MASTERS": "master_count",
    "WORKERS": "node_count",
    "VERSION": "coe_version",
    "STATUS": "status",
    "HEALTH": "health_status",
    "REASON": "status_reason",
}


@app.command()
def create(
    name: Annotated[str, typer.Argument(help="The cluster's name.")],
    template: Annotated[
        str, typer.Option(help="Its template.", autocompletion=options.complete_template)
    ] = options.DEFAULT_TEMPLATE,
    masters: Annotated[int, typer.Option(min=1, help="How many masters: an odd number.")] = 1,
    nodes: Annotated[int, typer.Option(min=0, help="How many workers.")] = 1,
    flavor: Flavor = None,
    master_flavor: MasterFlavor = None,
    label: Labels = None,
    merge_labels: MergeLabels = False,
    keypair: Keypair = None,
    timeout: Annotated[int | None, typer.Option(min=1, help="Minutes until the create fails.  [default: 60]")] = None,
    wait: Wait = True,
    output: Output = Format.TABLE,
) -> None:
    """Make a cluster."""
    labels = options.pairs(label, "--label")
    with connect() as client, Progress() as progress:
        cluster = client.clusters.create(
            name,
            template=template,
            master_count=masters,
            node_count=nodes,
            flavor_id=flavor,
            master_flavor_id=master_flavor,
            labels=labels,
            merge_labels=merge_labels,
            keypair=keypair,
            create_timeout=timeout,
            wait=wait,
            on_progress=progress.follow,
        )
    print_result(cluster, _COLUMNS, output)


@app.command()
def render(
    name: Annotated[str, typer.Argument(help="The cluster's name.")],
    template: Annotated[str, typer.Option(help="Its template.", autocompletion=options.complete_template)],
    masters: Annotated[int, typer.Option(min=1, help="How many masters: an odd number.")] = 1,
    nodes: Annotated[int, typer.Option(min=0, help="How many workers.")] = 1,
    flavor: Flavor = None,
    master_flavor: MasterFlavor = None,
    label: Labels = None,
    merge_labels: MergeLabels = False,
    keypair: Keypair = None,
) -> None:
    """Print what a create would send to its cloud, with secrets masked."""
    fields = {"master_count": masters, "node_count": nodes, "flavor_id": flavor, "master_flavor_id": master_flavor}
    fields |= {"merge_labels": merge_labels, "keypair": keypair}
    labels = options.pairs(label, "--label")
    with connect() as client:
        documents = client.clusters.render(name, template=template, labels=labels, **fields)
    print(yaml.safe_dump_all(documents, sort_keys=False), end="")


@app.command()
def update(
    cluster: ClusterName,
    name: Annotated[str | None, typer.Option(help="A new name. The nodes keep theirs.")] = None,
    masters: Annotated[int | None, typer.Option(min=1, help="How many masters: an odd number.")] = None,
    nodes: Annotated[int | None, typer.Option(min=0, help="How many default workers.")] = None,
    label: Labels = None,
    remove_label: options.RemoveLabels = None,
    rollback: Annotated[bool, typer.Option("--rollback", help="If the change fails, undo it.")] = False,
    wait: Wait = True,
    output: Output = Format.TABLE,
) -> None:
    """Change a cluster's name, labels or size, in place."""
    options.require_change(name, masters, nodes, label, remove_label)
    labels = options.pairs(label, "--label")
    with connect() as client, Progress() as progress:
        changed = client.clusters.update(
            cluster,
            name=name,
            master_count=masters,
            node_count=nodes,
            set_labels=labels,
            remove_labels=remove_label or (),
            rollback=rollback,
            wait=wait,
            on_progress=progress.follow,
        )
    print_result(changed, _COLUMNS, output)


@app.command()
def resize(
    cluster: ClusterName,
    count: Annotated[int, typer.Argument(min=0, help="How many nodes the group is to have.")],
    nodegroup: Annotated[str | None, typer.Option(help="The group; by default the default workers.")] = None,
    remove: options.RemoveNodes = None,
    wait: Wait = True,
) -> None:
    """Add or remove nodes. A node is drained before it goes."""
    with connect() as client, Progress() as progress:
        operation = client.clusters.resize(
            cluster, count, nodegroup=nodegroup, nodes_to_remove=remove or (), wait=wait, on_progress=progress.follow
        )
    if not wait:
        print(operation.id)


@app.command()
def rotate_credential(cluster: ClusterName, wait: Wait = True) -> None:
    """Replace a cluster's cloud credential, and become its owner."""
    with connect() as client, Progress() as progress:
        operation = client.clusters.rotate_credential(cluster, wait=wait, on_progress=progress.follow)
    if not wait:
        print(operation.id)


@app.command("list")
def list_clusters(output: Output = Format.TABLE) -> None:
    """List the clusters."""
    with connect() as client:
        print_records(client.clusters.list(), _COLUMNS, output)


@app.command()
def show(name: ClusterName, output: Output = Format.TABLE) -> None:
    """Show one cluster."""
    with connect() as client:
        print_record(client.clusters.get(name), output, omit=("faults",))


@app.command()
def nodes(name: ClusterName, output: Output = Format.TABLE) -> None:
    """List a cluster's nodes, and where each stands in a rollout."""
    columns = {"NAME": "name", "GROUP": "nodegroup", "VERSION": "version", "ADDRESS": "address", "STATE": "state"}
    with connect() as client:
        print_records(client.clusters.nodes(name), columns, output)


@app.command()
def delete(name: ClusterName, wait: Wait = True, yes: Yes = False) -> None:
    """Delete a cluster, whatever state it is in."""
    settings = settings_file.load()
    with connect(settings) as client:
        cluster = client.clusters.get(name)
        confirm(f"Delete {cluster.name}, and all the data in there?", yes=yes)
        with Progress() as progress:
            operation = client.clusters.delete(cluster.uuid, wait=wait, on_progress=progress.follow)
    shell.forget_kubeconfig(Home(settings.home), cluster)
    if not wait:
        print(operation.id)


@app.command()
def kubeconfig(
    name: ClusterName,
    lifetime: Annotated[str, typer.Option(help="How long it works, such as 30m or 7d.")] = "12h",
    file: Annotated[Path | None, typer.Option(dir_okay=False, help="Write it to this private file.")] = None,
) -> None:
    """Print a new, short-lived admin kubeconfig."""
    span = options.duration(lifetime, "--lifetime")
    with connect() as client:
        text = client.clusters.kubeconfig(name, lifetime=span)
    if file:
        write_private(file, text)
        say(f"Wrote {file}; it works for {lifetime}")
    else:
        print(text, end="")


@app.command()
def load_image(
    cluster: ClusterName,
    archive: Annotated[Path, typer.Argument(exists=True, dir_okay=False, help="An OCI or Docker archive.")],
    name: Annotated[str | None, typer.Option(help="A name for the archive's only image.")] = None,
    wait: Wait = True,
) -> None:
    """Put an archive's images on every node."""
    with connect() as client, Progress() as progress:
        progress.show(f"Sending {archive}")
        operation = client.clusters.load_image(cluster, archive, name=name, wait=wait, on_progress=progress.follow)
    if not wait:
        print(operation.id)


app.command()(rollouts.upgrade)
app.command()(rollouts.rotate_ca)
