"""`cluster load-image`: from an archive, from standard input, or from Docker or Podman."""

import shutil
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Annotated

import typer

from moorage.cli.connect import connect
from moorage.cli.options import ClusterName, Wait
from moorage.cli.output import print_operation
from moorage.cli.progress import Progress
from moorage.client import Client, Operation

_ENGINES = ("docker", "podman")


def load_image(
    cluster: ClusterName,
    archive: Annotated[
        str, typer.Argument(help="An OCI or Docker archive; - for standard input; or an image of Docker's or Podman's.")
    ],
    name: Annotated[str | None, typer.Option(help="A name for the archive's only image.")] = None,
    wait: Wait = True,
) -> None:
    """Put images on every node."""
    with Progress() as progress:
        operation = send(connect(), cluster, archive, progress, name=name, wait=wait)
    print_operation(operation, wait)


def send(client: Client, cluster: str, source: str, progress: Progress, *, name: str | None, wait: bool) -> Operation:
    with _opened(source) as stream:
        progress.show(f"Sending {'standard input' if source == '-' else source}")
        return client.clusters.load_image(cluster, stream, name=name, wait=wait, on_progress=progress.follow)


def identity(source: str) -> str:
    """A text that changes whenever the image does."""
    if Path(source).is_file():
        return f"{(facts := Path(source).stat()).st_size}-{facts.st_mtime_ns}"
    return _find(source)[1]


@contextmanager
def _opened(source: str) -> Iterator[IO[bytes]]:
    if source == "-":
        yield sys.stdin.buffer
    elif Path(source).exists() and not Path(source).is_dir():
        with Path(source).open("rb") as file:
            yield file
    else:
        with subprocess.Popen([_find(source)[0], "save", "--", source], stdout=subprocess.PIPE) as saving:
            assert saving.stdout
            yield saving.stdout


def _find(image: str) -> tuple[str, str]:
    """The engine that has it, and its id."""
    refusals = []
    for engine in filter(shutil.which, _ENGINES):
        command = [engine, "image", "inspect", "--format={{.Id}}", "--", image]
        result = subprocess.run(command, capture_output=True, text=True, errors="replace", timeout=60)
        if not result.returncode:
            return engine, result.stdout.strip()
        refusals.append(f"{engine} says: {' '.join(result.stderr.split())[:200]}")
    why = "; ".join(refusals) or "neither docker nor podman is installed"
    raise typer.BadParameter(f"the file {image} does not exist, and no such image can be had ({why})")
