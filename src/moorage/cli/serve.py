import os
from enum import StrEnum
from typing import Annotated

import typer

from moorage.config import settings
from moorage.server import serve as server


class Role(StrEnum):
    API = "api"
    WORKER = "worker"
    BOTH = "both"


def serve(
    role: Annotated[Role | None, typer.Option(help="What this replica does; by default the setting role.")] = None,
    background: Annotated[bool, typer.Option("--background", hidden=True)] = False,
) -> None:
    loaded = settings.load()
    loaded = loaded.model_copy(update={"role": role.value}) if role else loaded
    if background:
        os.chdir("/")  # Keep no folder of the user's busy.
    server.serve(loaded, background=background)
    os._exit(0)  # Without waiting for the thread of a step that is stuck; the next server repeats it.
