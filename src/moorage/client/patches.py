"""Builds the JSON patch for a change."""

from collections.abc import Iterable, Mapping
from typing import Any


def build(
    fields: Mapping[str, object], set_labels: Mapping[str, str] | None, remove_labels: Iterable[str]
) -> list[Any]:
    """A field that is None is left as it is."""
    return [
        *({"op": "replace", "path": f"/{name}", "value": value} for name, value in fields.items() if value is not None),
        *({"op": "add", "path": _label(key), "value": value} for key, value in (set_labels or {}).items()),
        *({"op": "remove", "path": _label(key)} for key in remove_labels),
    ]


def _label(key: str) -> str:
    return "/labels/" + key.replace("~", "~0").replace("/", "~1")
