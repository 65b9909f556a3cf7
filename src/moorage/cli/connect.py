"""Which server a command talks to: that of MOORAGE_URL, else the one that runs in MOORAGE_HOME."""

from moorage.cli import admin_token
from moorage.client import Client
from moorage.config import settings as settings_file
from moorage.config.settings import Settings
from moorage.model.errors import MoorageError
from moorage.server.home import Home
from moorage.server.listener import url_for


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
    raise MoorageError(f"No server is running in {home.path}; start one with `moorage up` or `moorage serve`")


def endpoint(settings: Settings) -> tuple[str, str]:
    """The URL and the token."""
    url, home = server_url(settings), Home(settings.home)
    if is_local(settings) and settings.token in (None, *admin_token.earlier(home)):
        return url, admin_token.current(home, url)
    if not settings.token:
        raise MoorageError(f"MOORAGE_URL names {settings.url}, but MOORAGE_TOKEN is not set")
    return url, settings.token


def connect(settings: Settings | None = None, *, timeout: float = 120) -> Client:
    """Its connections close as the command exits."""
    return Client(*endpoint(settings or settings_file.load()), timeout=timeout)
