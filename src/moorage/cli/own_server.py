"""Starts this machine's server for a command that may be a newcomer's first."""

import socket
from contextlib import suppress
from urllib.parse import urlsplit

from moorage.cli import connect
from moorage.cli.progress import Progress
from moorage.config.settings import Settings
from moorage.server import background
from moorage.server.home import Home


def ensure_server(settings: Settings, progress: Progress) -> bool:
    """Whether one had to be started."""
    if not connect.is_local(settings) or Home(settings.home).running_server():
        return False
    if settings.url and listens(settings.url):
        return False  # It runs from another home, perhaps another user's.
    progress.show("Starting the server")
    background.start(settings)
    return True


def listens(url: str) -> bool:
    parts = urlsplit(url)
    with suppress(OSError), socket.create_connection((parts.hostname, parts.port or 80), timeout=2):
        return True
    return False
