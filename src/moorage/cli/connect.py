"""Which server a command talks to: that of MOORAGE_URL, else the one that runs in MOORAGE_HOME."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

from moorage.cli import admin_token
from moorage.client import Client, UnreachableError
from moorage.config import settings as settings_file
from moorage.config.settings import Settings
from moorage.model.errors import MoorageError
from moorage.server.home import Home
from moorage.server.listener import url_for

_NEXT_STEP = "start one with `moorage up` or `moorage serve`"


class Endpoint(NamedTuple):
    url: str
    token: str


def is_local(settings: Settings) -> bool:
    """`moorage env` sets MOORAGE_URL to our own server too, and that one we may start."""
    if not settings.url:
        return True
    url = settings.url.rstrip("/").removesuffix("/v1").replace("//localhost:", "//127.0.0.1:")
    return url in (url_for(settings.host, settings.port), Home(settings.home).last_url())


def server_url(settings: Settings) -> str:
    home = Home(settings.home)
    server = home.running_server() if is_local(settings) else None
    if url := server.url if server else settings.url:
        return url
    raise UnreachableError(f"No server is running in {home.path}; {_NEXT_STEP}")


def endpoint(settings: Settings) -> Endpoint:
    url, home = server_url(settings), Home(settings.home)
    if is_local(settings) and settings.token in (None, *admin_token.earlier(home)):
        return Endpoint(url, admin_token.current(home, url))
    if not settings.token:
        raise MoorageError(f"MOORAGE_URL names {settings.url}, but MOORAGE_TOKEN is not set")
    return Endpoint(url, settings.token)


@contextmanager
def connect(settings: Settings | None = None, *, timeout: float = 120) -> Iterator[Client]:
    settings = settings or settings_file.load()
    server_url(settings)
    try:
        with Client(*endpoint(settings), timeout=timeout) as client:
            yield client
    except UnreachableError as error:
        hint = f"{_NEXT_STEP}, and accepted work goes on" if is_local(settings) else "check MOORAGE_URL"
        raise UnreachableError(f"{error}; {hint}") from error
