from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

import typer
import yaml

from moorage.cli import check, images, node_logs, options, rollouts, schedule, shell, shrinking
from moorage.cli.connect import connect
from moorage.cli.options import ClusterName, Flavor, Format, Labels, MasterFlavor, Output, Wait, Yes
from moorage.cli.output import confirm, print_operation, print_record, print_records, say
from moorage.cli.progress import with_progress
from moorage.config import settings as settings_file
from moorage.server.home import Home
from moorage.util.files import write_private

app = options.group()
NewName = Annotated[str, typer.Argument(help="The cluster's name.")]
Template = Annotated[str, typer.Option(help="Its template.", autocompletion=options.complete_template)]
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


@dataclass(kw_only=True)
class ClusterFields:
    """Under the API's names."""

    master_count: Annotated[int, typer.Option("--masters", min=1, help="How many masters: an odd number.")] = 1
    node_count: Annotated[int, typer.Option("--nodes", min=0, help="How many workers.")] = 1
    flavor_id: Flavor = None
    master_flavor_id: MasterFlavor = None
    merge_labels: Annotated[bool, typer.Option("--merge-labels", help="Add the labels to the template's.")] = False
    keypair: Annotated[str | None, typer.Option(help="The SSH keypair, for drivers that use one.")] = None


@app.command()
def create(
    name: NewName,
    fields: ClusterFields,
    template: Template = options.DEFAULT_TEMPLATE,
    label: Labels = None,
    timeout: Annotated[int | None, typer.Option(min=1, help="Minutes until the create fails.  [default: 60]")] = None,
    wait: Wait = True,
    output: Output = Format.TABLE,
) -> None:
    """Make a cluster."""
    given: dict[str, Any] = vars(fields) | {"labels": options.pairs(label, "--label"), "create_timeout": timeout}
    made = with_progress(connect().clusters.create)(name, template=template, wait=wait, **given)
    print_records(made, _COLUMNS, output)


@app.command()
def render(name: NewName, template: Template, fields: ClusterFields, label: Labels = None) -> None:
    """Print what a create would send to its cloud, with secrets masked."""
    given: dict[str, Any] = vars(fields) | {"labels": options.pairs(label, "--label")}
    print(yaml.safe_dump_all(connect().clusters.render(name, template=template, **given), sort_keys=False), end="")


@app.command()
def update(
    cluster: ClusterName,
    labels: options.LabelChanges,
    name: Annotated[str | None, typer.Option(help="A new name. The nodes keep theirs.")] = None,
    masters: Annotated[int | None, typer.Option(min=1, help="How many masters: an odd number.")] = None,
    nodes: Annotated[int | None, typer.Option(min=0, help="How many default workers.")] = None,
    rollback: Annotated[bool, typer.Option("--rollback", help="If the change fails, undo it.")] = False,
    wait: Wait = True,
    output: Output = Format.TABLE,
    yes: Yes = False,
) -> None:
    """Change a cluster's name, labels or size."""
    if nodes is not None:
        shrinking.ask_first(connect(), cluster, nodes, yes=yes)
    given = labels.arguments(name, masters, nodes)
    given |= {"name": name, "master_count": masters, "node_count": nodes}
    changed = with_progress(connect().clusters.update)(cluster, rollback=rollback, wait=wait, **given)
    print_records(changed, _COLUMNS, output)


@app.command()
def resize(
    cluster: ClusterName,
    count: Annotated[int, typer.Argument(min=0, help="How many nodes the group is to have.")],
    nodegroup: Annotated[str | None, typer.Option(help="The group; by default the default workers.")] = None,
    remove: options.RemoveNodes = None,
    wait: Wait = True,
    dry_run: options.PlanOnly = False,
    yes: Yes = False,
) -> None:
    """Add or remove nodes. A node is drained before it goes."""
    client = connect()
    if dry_run:
        rollouts.print_plan(
            client.clusters.plan_resize(cluster, count, nodegroup=nodegroup, nodes_to_remove=remove or ())
        )
        return
    shrinking.ask_first(client, cluster, count, nodegroup, remove or (), yes=yes)
    start = with_progress(client.clusters.resize)
    print_operation(start(cluster, count, nodegroup=nodegroup, nodes_to_remove=remove or (), wait=wait), wait)


@app.command()
def rotate_credential(cluster: ClusterName, wait: Wait = True) -> None:
    """Replace a cluster's cloud credential, and become its owner."""
    print_operation(with_progress(connect().clusters.rotate_credential)(cluster, wait=wait), wait)


@app.command("list")
def list_clusters(output: Output = Format.TABLE) -> None:
    """List the clusters."""
    print_records(connect().clusters.list(), _COLUMNS, output)


@app.command()
def show(name: ClusterName, output: Output = Format.TABLE) -> None:
    """Show one cluster."""
    print_record(connect().clusters.get(name), output, omit=("faults",))


@app.command()
def nodes(name: ClusterName, output: Output = Format.TABLE) -> None:
    """List a cluster's nodes, and where each stands in a rollout."""
    columns = {"NAME": "name", "GROUP": "nodegroup", "VERSION": "version", "ADDRESS": "address", "STATE": "state"}
    print_records(connect().clusters.nodes(name), columns, output)


@app.command()
def delete(name: ClusterName, wait: Wait = True, yes: Yes = False) -> None:
    """Delete a cluster, whatever state it is in."""
    settings = settings_file.load()
    client = connect(settings)
    cluster = client.clusters.get(name)
    confirm(f"Delete {cluster.name}, and all the data in there?", yes=yes)
    operation = with_progress(client.clusters.delete)(cluster.uuid, wait=wait)
    shell.forget_kubeconfig(Home(settings.home), cluster)
    print_operation(operation, wait)


@app.command()
def kubeconfig(
    name: ClusterName,
    lifetime: Annotated[str, typer.Option(help="How long it works, such as 30m or 7d.")] = "12h",
    file: Annotated[Path | None, typer.Option(dir_okay=False, help="Write it to this private file.")] = None,
) -> None:
    """Print a new, short-lived admin kubeconfig."""
    span = options.duration(lifetime, "--lifetime")
    text = connect().clusters.kubeconfig(name, lifetime=span)
    if file:
        write_private(file, text)
        say(f"Wrote {file}; it works for {lifetime}")
    else:
        print(text, end="")


app.command()(images.load_image)
app.command()(node_logs.logs)
app.command()(check.check)
app.command()(rollouts.upgrade)
app.command()(rollouts.rotate_ca)
app.command()(schedule.stop)
app.command()(schedule.start)
app.command()(schedule.schedule)
