import os
import webbrowser
from contextlib import closing
from typing import Annotated

import typer

from moorage.cli import connect
from moorage.cli.output import say
from moorage.client.connection import Connection
from moorage.config import settings as settings_file


def ui(
    browser: Annotated[bool, typer.Option(help="Open a browser. Without one, the address is printed.")] = True,
) -> None:
    """The address holds a ticket that works once, within two minutes, and never your token."""
    url, token = connect.endpoint(settings_file.load())
    with closing(Connection(url, token, timeout=60)) as connection:
        ticket = connection.send("POST", "tickets", root="ui").json()["ticket"]
    address = f"{connection.url}/ui/enter?ticket={ticket}"
    # With no display, Python would start a text browser, which cannot show a page that changes.
    can_show = any(os.environ.get(name) for name in ("BROWSER", "DISPLAY", "WAYLAND_DISPLAY"))
    if browser and can_show and webbrowser.open(address):
        say(f"Opened {connection.url}/ui")
    else:
        say("Open this address within two minutes. It works once:")
        print(address)
