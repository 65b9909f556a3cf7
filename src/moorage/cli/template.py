from typing import Annotated

import typer

from moorage.cli import options
from moorage.cli.options import Flavor, Format, Labels, MasterFlavor, Output
from moorage.cli.output import print_record, print_records, say

app = options.group("Make, inspect and delete cluster templates.")
TemplateName = Annotated[
    str, typer.Argument(help="The template's name or UUID.", autocompletion=options.complete_template)
]
_COLUMNS = {
    "NAME": "name",
    "UUID": "uuid",
    "DRIVER": "driver",
    "IMAGE": "image_id",
    "FLAVOR": "flavor_id",
    "PUBLIC": "public",
}


@app.command()
def create(
    name: Annotated[str, typer.Argument(help="The template's name.")],
    image: Annotated[str, typer.Option(help="The nodes' image.")] = options.DEFAULT_TEMPLATE,
    coe: Annotated[str, typer.Option(help="The orchestrator.")] = "kubernetes",
    driver: Annotated[str | None, typer.Option(help="The driver; by default the first that fits.")] = None,
    flavor: Flavor = None,
    master_flavor: MasterFlavor = None,
    external_network: Annotated[str | None, typer.Option(help="The network that leads out.")] = None,
    dns_nameserver: Annotated[str | None, typer.Option(help="Name servers, with commas between.")] = None,
    insecure_registry: Annotated[str | None, typer.Option(help="A registry without trusted TLS: HOST:PORT.")] = None,
    http_proxy: Annotated[str | None, typer.Option(help="The proxy for pulls over HTTP.")] = None,
    https_proxy: Annotated[str | None, typer.Option(help="The proxy for pulls over HTTPS.")] = None,
    no_proxy: Annotated[str | None, typer.Option(help="Hosts to reach without a proxy.")] = None,
    apiserver_port: Annotated[int | None, typer.Option(help="The port of the cluster's API.")] = None,
    master_lb: Annotated[bool, typer.Option(help="Balance the API, as several masters need.")] = True,
    label: Labels = None,
    public: Annotated[bool, typer.Option("--public", help="Offer it to every project.")] = False,
    output: Output = Format.TABLE,
) -> None:
    """Make a template."""
    labels = options.pairs(label, "--label")
    from moorage.cli.connect import connect

    with connect() as client:
        template = client.templates.create(
            name,
            image_id=image,
            coe=coe,
            driver=driver,
            flavor_id=flavor,
            master_flavor_id=master_flavor,
            external_network_id=external_network,
            dns_nameserver=dns_nameserver,
            insecure_registry=insecure_registry,
            http_proxy=http_proxy,
            https_proxy=https_proxy,
            no_proxy=no_proxy,
            apiserver_port=apiserver_port,
            master_lb_enabled=master_lb,
            labels=labels,
            public=public,
        )
    if output is Format.JSON:
        print_record(template, output)
    else:
        print_records([template], _COLUMNS, output)


@app.command("list")
def list_templates(output: Output = Format.TABLE) -> None:
    """List the templates."""
    from moorage.cli.connect import connect

    with connect() as client:
        print_records(client.templates.list(), _COLUMNS, output)


@app.command()
def show(name: TemplateName, output: Output = Format.TABLE) -> None:
    """Show one template."""
    from moorage.cli.connect import connect

    with connect() as client:
        print_record(client.templates.get(name), output)


@app.command()
def delete(name: TemplateName) -> None:
    """Delete a template that no cluster uses."""
    from moorage.cli.connect import connect

    with connect() as client:
        client.templates.delete(name)
    say(f"Deleted the template {name}")
