"""`cluster logs`."""

import io
import tarfile
import time
from pathlib import Path
from typing import Annotated

import typer

from moorage.cli.connect import connect
from moorage.cli.options import ClusterName
from moorage.cli.output import print_text, say
from moorage.model.errors import MoorageError

_SHOWN, _BUNDLED = 50, 100_000


def logs(
    cluster: ClusterName,
    node: Annotated[list[str] | None, typer.Option(help="Only this node; repeatable.")] = None,
    program: Annotated[list[str] | None, typer.Option(help="Only this program, such as kubelet; repeatable.")] = None,
    lines: Annotated[int | None, typer.Option("--lines", "-n", min=1, max=_BUNDLED, help="For each program.")] = None,
    bundle: Annotated[Path | None, typer.Option(dir_okay=False, help="Write all of them to this .tar.gz.")] = None,
) -> None:
    """Show the last lines that the nodes' programs have logged, or bundle them."""
    clusters, found = connect().clusters, dict[str, str]()
    for name in node or [item.name for item in clusters.nodes(cluster)]:
        try:
            texts = clusters.logs(cluster, name, lines=lines or (_BUNDLED if bundle else _SHOWN))
        except MoorageError as error:
            if node or getattr(error, "status", None) != 503:
                raise
            say(f"Warning: {error}")
        else:
            found |= {f"{name}/{key}.log": text for key, text in texts.items() if key in (program or texts)}
    if not found:
        raise MoorageError(f"No node of {cluster} has a log" + (f" of {', '.join(program)}" if program else ""))
    if bundle is None:
        print_text("\n".join(f"==> {name} <==\n{text}" for name, text in found.items()), end="")
        return
    bundle.touch(mode=0o600)
    with tarfile.open(bundle, "w:gz") as archive:
        for name, text in found.items():
            member, content = tarfile.TarInfo(name), text.encode()
            member.size, member.mtime = len(content), int(time.time())
            archive.addfile(member, io.BytesIO(content))
    say(f"Wrote {len(found)} logs to {bundle}")
