"""Which server a command talks to: that of MOORAGE_URL, else the one that runs in MOORAGE_HOME."""

import socket
from collections.abc import Callable
from contextlib import suppress
from urllib.parse import urlsplit

from moorage.cli import admin_token
from moorage.cli.output import say, warn
from moorage.client import Client
from moorage.config import settings as settings_file
from moorage.config.settings import Settings
from moorage.model.errors import MoorageError
from moorage.server import background
from moorage.server.home import Home
from moorage.server.listener import url_for


def is_local(settings: Settings) -> bool:
    """Whether the command is for this home's own server. `moorage env` sets MOORAGE_URL to that one too."""
    if not settings.url:
        return True
    url = settings.url.rstrip("/").removesuffix("/v1").replace("//localhost:", "//127.0.0.1:")
    return url in (url_for(settings.host, settings.port), Home(settings.home).last_url())


def ensure_server(settings: Settings, show: Callable[[str], None] = say) -> bool:
    """Starts this machine's server if the command is for it. Whether one had to be started."""
    if not is_local(settings) or Home(settings.home).running_server():
        return False
    if settings.url and listens(settings.url):
        return False  # It runs from another home, perhaps another user's.
    show("Starting the server")
    background.start(settings)
    return True


def listens(url: str) -> bool:
    parts = urlsplit(url)
    with suppress(OSError), socket.create_connection((parts.hostname, parts.port or 80), timeout=2):
        return True
    return False


def server_url(settings: Settings) -> str:
    home = Home(settings.home)
    server = home.running_server() if is_local(settings) else None
    if url := server.url if server else settings.url:
        return url
    raise MoorageError(f"No server is running in {home.path}; start one with `moorage server start`")


def endpoint(settings: Settings, *, may_start: bool = True) -> tuple[str, str]:
    """The URL and the token."""
    if may_start:
        ensure_server(settings)
    url, home = server_url(settings), Home(settings.home)
    if is_local(settings) and settings.token in (None, *admin_token.earlier(home)):
        return url, admin_token.current(home, url)
    if not settings.token:
        raise MoorageError(f"MOORAGE_URL names {settings.url}, but MOORAGE_TOKEN is not set")
    return url, settings.token


def connect(settings: Settings | None = None, *, timeout: float = 120, may_start: bool = True) -> Client:
    """Its connections close as the command exits."""
    return Client(*endpoint(settings or settings_file.load(), may_start=may_start), timeout=timeout, on_warning=warn)
