"""Reads documents from where the user has pointed: a path, or a URL."""

from pathlib import Path
from urllib.parse import unquote, urlsplit

from moorage.charts.documents.document import Text
from moorage.charts.documents.reader import MOST_BYTES
from moorage.charts.sources.policy import SourcePolicy, public
from moorage.model.errors import InvalidError

_WITH_TOKEN = ("deckhand+", "promenade+")


async def read(href: str, policy: SourcePolicy, token: str | None = None) -> Text:
    """`token` is Keystone's, and goes only to the Airship services that need it."""
    if href.startswith(_WITH_TOKEN):
        url = href.partition("+")[2]
        return Text(public(url), await policy.read(url, MOST_BYTES, {"X-Auth-Token": token} if token else None))
    if href.lower().startswith(("http://", "https://")):
        return Text(public(href), await policy.read(href, MOST_BYTES))
    if "://" in href and not href.startswith("file:"):
        raise InvalidError(f"Cannot read {public(href)}: give a path, or a file, http or https URL")
    name = unquote(urlsplit(href).path) if href.startswith("file:") else href
    try:
        # A command's path is left as it is, since it may be a pipe.
        with (policy.path(Path(name)) if policy.is_limited else Path(name)).open("rb") as file:
            return Text(name, file.read(MOST_BYTES + 1))
    except (OSError, ValueError) as error:
        raise InvalidError(f"Cannot read {name}: {getattr(error, 'strerror', error)}") from None
