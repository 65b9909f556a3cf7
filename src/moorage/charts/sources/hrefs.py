"""Reads documents from where the user has pointed: a file, a folder or a URL."""

from collections.abc import Iterator
from pathlib import Path
from urllib.parse import unquote, urlsplit

from moorage.charts.documents.document import Text
from moorage.charts.documents.reader import MOST_BYTES
from moorage.charts.sources.policy import SourcePolicy, public
from moorage.model.errors import InvalidError

_WITH_TOKEN = ("deckhand+", "promenade+")
_MOST_FILES = 10_000
_MOST_FOLDER_BYTES = 2 * MOST_BYTES


async def read(href: str, policy: SourcePolicy, token: str | None = None) -> list[Text]:
    """`token` is Keystone's, and goes only to the Airship services that need it."""
    if href.startswith(_WITH_TOKEN):
        url = href.partition("+")[2]
        return [Text(public(url), await policy.read(url, MOST_BYTES, {"X-Auth-Token": token} if token else None))]
    if href.lower().startswith(("http://", "https://")):
        return [Text(public(href), await policy.read(href, MOST_BYTES))]
    if "://" in href and not href.startswith("file:"):
        raise InvalidError(f"Cannot read {public(href)}: give a path, or a file, http or https URL")
    name = unquote(urlsplit(href).path) if href.startswith("file:") else href
    try:
        # A command's path is left as it is, since it may be a pipe.
        is_folder = (policy.path(Path(name)) if policy.is_limited else Path(name)).is_dir()
        return _read_folder(Path(name), policy) if is_folder else [_read_file(Path(name), policy)._replace(name=name)]
    except (OSError, ValueError) as error:
        where = getattr(error, "filename", None) or name
        raise InvalidError(f"Cannot read {where}: {getattr(error, 'strerror', error)}") from None


def joined(texts: list[Text]) -> bytes:
    """As one stream, for an API that takes one."""
    return b"\n---\n".join(text.content.removeprefix(b"\xef\xbb\xbf") for text in texts)


def _read_file(path: Path, policy: SourcePolicy) -> Text:
    with (policy.path(path) if policy.is_limited else path).open("rb") as file:
        return Text(str(path), file.read(MOST_BYTES + 1))


def _read_folder(folder: Path, policy: SourcePolicy) -> list[Text]:
    texts, size = [], 0
    for path in _yaml_files(folder, policy, set()):
        texts.append(_read_file(path, policy))
        size += len(texts[-1].content)
        if len(texts) > _MOST_FILES or size > _MOST_FOLDER_BYTES:
            raise InvalidError(f"{folder} passes the limit of {_MOST_FILES:,} files or {_MOST_FOLDER_BYTES >> 20} MiB")
    if not texts:
        raise InvalidError(f"The folder {folder} has no .yaml or .yml file outside a chart")
    return texts


def _yaml_files(folder: Path, policy: SourcePolicy, seen: set[Path]) -> Iterator[Path]:
    """Leaves out what is hidden, and charts, whose templates are not YAML."""
    real = policy.path(folder) if policy.is_limited else folder.resolve()
    if real in seen or (folder / "Chart.yaml").exists():
        return
    seen.add(real)
    for path in sorted(path for path in folder.iterdir() if not path.name.startswith(".")):
        if path.is_dir():
            yield from _yaml_files(path, policy, seen)
        elif path.suffix.lower() in (".yaml", ".yml") and (path.is_file() or not path.exists()):
            yield path
