from dataclasses import dataclass
from typing import Annotated, Any

import typer

from moorage.cli import options
from moorage.cli.armada import documents
from moorage.cli.connect import connect
from moorage.cli.options import Flavor, Format, Labels, MasterFlavor, Output
from moorage.cli.output import print_record, print_records, say
from moorage.model.errors import MoorageError

app = options.group()
TemplateName = Annotated[
    str, typer.Argument(help="The template's name or UUID.", autocompletion=options.complete_template)
]
AddonsFile = Annotated[
    str | None, typer.Option("--addons", metavar="FILE", help="An Armada manifest to apply at create and at upgrade.")
]
_COLUMNS = {
    "NAME": "name",
    "UUID": "uuid",
    "DRIVER": "driver",
    "IMAGE": "image_id",
    "FLAVOR": "flavor_id",
    "PUBLIC": "public",
}


@dataclass(kw_only=True)
class TemplateFields:
    """Under the API's names."""

    image_id: Annotated[str, typer.Option("--image", help="The nodes' image.")] = options.DEFAULT_TEMPLATE
    coe: Annotated[str, typer.Option(help="The orchestrator.")] = "kubernetes"
    driver: Annotated[str | None, typer.Option(help="The driver; by default the first that fits.")] = None
    flavor_id: Flavor = None
    master_flavor_id: MasterFlavor = None
    external_network_id: Annotated[str | None, typer.Option("--external-network", help="The outward network.")] = None
    dns_nameserver: Annotated[str | None, typer.Option(help="Name servers, with commas between.")] = None
    insecure_registry: Annotated[str | None, typer.Option(help="A registry without trusted TLS: HOST:PORT.")] = None
    http_proxy: Annotated[str | None, typer.Option(help="The proxy for pulls over HTTP.")] = None
    https_proxy: Annotated[str | None, typer.Option(help="The proxy for pulls over HTTPS.")] = None
    no_proxy: Annotated[str | None, typer.Option(help="Hosts to reach without a proxy.")] = None
    apiserver_port: Annotated[int | None, typer.Option(help="The port of the cluster's API.")] = None
    master_lb_enabled: Annotated[bool, typer.Option("--master-lb/--no-master-lb", help="Load-balance the API.")] = True
    public: Annotated[bool, typer.Option("--public", help="Share it with every project.")] = False


@app.command()
def create(
    name: Annotated[str, typer.Argument(help="The template's name.")],
    fields: TemplateFields,
    label: Labels = None,
    addons: AddonsFile = None,
    output: Output = Format.TABLE,
) -> None:
    """Make a template."""
    labels = options.pairs(label, "--label")
    manifest, charts = documents.bundle(addons) if addons else ("", {})
    client = connect()
    template = client.templates.create(name, labels=labels, **vars(fields))
    try:
        if manifest:
            client.templates.set_addons(template.uuid, manifest, charts=charts)
    except MoorageError:
        client.templates.delete(template.uuid)
        raise
    print_records(template, _COLUMNS, output)


@app.command()
def update(
    template: TemplateName,
    labels: options.LabelChanges,
    set_fields: Annotated[
        list[str] | None, typer.Option("--set", metavar="FIELD=VALUE", help="As `show` names it; repeatable.")
    ] = None,
    unset: Annotated[list[str] | None, typer.Option(metavar="FIELD", help="A field to clear; repeatable.")] = None,
    output: Output = Format.TABLE,
) -> None:
    """Change a template. One in use takes only a new name, tags, hidden or public."""
    fields: dict[str, Any] = dict.fromkeys(unset or ()) | options.pairs(set_fields, "--set")
    for name in fields.keys() & {"template", "labels", "set_labels", "remove_labels"}:
        raise typer.BadParameter(f"{name} cannot be set like this; for labels, use --label and --remove-label")
    fields |= labels.arguments(set_fields, unset)
    print_records(connect().templates.update(template, **fields), _COLUMNS, output)


@app.command("list")
def list_templates(output: Output = Format.TABLE) -> None:
    """List the templates."""
    print_records(connect().templates.list(), _COLUMNS, output)


@app.command()
def show(name: TemplateName, output: Output = Format.TABLE) -> None:
    """Show one template."""
    print_record(connect().templates.get(name), output)


@app.command("addons")
def addons_of(
    name: TemplateName,
    file: Annotated[str | None, typer.Option("--set", metavar="FILE", help="Replace them with this manifest.")] = None,
    remove: Annotated[bool, typer.Option("--remove", help="Remove them from the template.")] = False,
    output: Output = Format.TABLE,
) -> None:
    """Show a template's add-ons, or change those of one that is not in use."""
    if file and remove:
        raise typer.BadParameter("give --set or --remove, not both")
    client = connect()
    if remove:
        client.templates.remove_addons(name)
    elif file:
        manifest, charts = documents.bundle(file)
        print_record(client.templates.set_addons(name, manifest, charts=charts), output, omit=("manifest",))
    else:
        print_record(client.templates.addons(name), output)


@app.command()
def delete(name: TemplateName) -> None:
    """Delete a template that no cluster uses."""
    connect().templates.delete(name)
    say(f"Deleted the template {name}")
