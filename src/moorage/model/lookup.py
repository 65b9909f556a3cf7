"""How records are named and paged."""

import re
from dataclasses import dataclass

MAX_PAGE_SIZE = 1000
_UUID = re.compile(r"[0-9a-f]{8}(-?[0-9a-f]{4}){3}-?[0-9a-f]{12}", re.IGNORECASE)


@dataclass(frozen=True)
class Page:
    limit: int = MAX_PAGE_SIZE
    marker: str | int | None = None
    sort_key: str = "id"
    descending: bool = False


def cluster_name(name: str) -> str:
    """Raises ValueError for a name that no cluster may have."""
    if not re.fullmatch(r"[A-Za-z][A-Za-z0-9_.-]{0,241}", name):
        raise ValueError("it must be a letter, then up to 241 letters, digits, '_', '.' or '-'")
    if as_uuid(name):
        raise ValueError("it is shaped like a UUID, so it could not be looked up")
    return name


def as_uuid(text: str) -> str | None:
    """The canonical form of text that is shaped like a UUID. Such text is never taken for a name."""
    if not _UUID.fullmatch(text):
        return None
    digits = text.replace("-", "").lower()
    return "-".join((digits[:8], digits[8:12], digits[12:16], digits[16:20], digits[20:]))
