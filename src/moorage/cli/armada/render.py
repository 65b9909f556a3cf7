"""`moorage render`."""

import sys
from typing import Annotated

import typer

from moorage.charts.documents import schema, writer
from moorage.cli.armada import documents, options
from moorage.cli.output import print_table, print_text
from moorage.model.errors import NotFoundError


def render(
    locations: options.Locations,
    common: options.Common,
    name: Annotated[str | None, typer.Option(help="Only the documents of this name.")] = None,
    explain: Annotated[bool, typer.Option("--explain", help="List each value with the file that gave it.")] = False,
) -> None:
    """The YAML holds the site's secrets as they are; --explain masks them."""
    found = documents.rendered(locations, common)
    chosen = [item for item in found if name in (None, item.name)]
    if name and not chosen:
        raise NotFoundError(
            f"There is no document {name}" + schema.suggestion(name, {item.name: item for item in found})
        )
    if not explain:
        sys.stdout.write(writer.as_yaml(chosen))
    for item in chosen if explain else ():
        print_text(f"# {item.schema} {item.name}")
        print_table([["PATH", "FROM", "VALUE"], *([path, files, value] for path, value, files in writer.origins(item))])
        print()
