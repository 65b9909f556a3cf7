"""Who has set which of an object's fields, by the API server's own record. Pure."""

import json
import re
from collections.abc import Iterator
from typing import Any

from moorage.kube.objects import Object, dig

Path = tuple[str | dict[str, Any], ...]
"""A map's key, or the fields that pick one entry of a list."""
ABSENT: Any = object()
# The API server knows a writer only by its name. These are tools that people type at, or click on.
_BY_HAND = re.compile(
    r"kubectl.*|oc|k9s|curl|Wget|Mozilla|node-fetch|dashboard|headlamp|(free|open)?lens", re.IGNORECASE
)
_FOR_CHARTS = re.compile(r"helm.*|tiller|moorage|before-first-apply", re.IGNORECASE)


def set_by_hand(item: Object) -> list[Path]:
    return [
        path for entry in _entries(item) if _BY_HAND.fullmatch(entry["manager"]) for path in _paths(entry["fieldsV1"])
    ]


def set_by_controllers(item: Object) -> list[Path]:
    names = (_BY_HAND, _FOR_CHARTS)
    others = (entry for entry in _entries(item) if not any(name.fullmatch(entry["manager"]) for name in names))
    return [path for entry in others for path in _paths(entry["fieldsV1"])]


def read(value: Any, path: Path) -> Any:
    for step in path:
        if isinstance(step, str):
            value = value.get(step, ABSENT) if isinstance(value, dict) else ABSENT
        else:
            value = (
                next((entry for entry in value if _is_picked(entry, step)), ABSENT)
                if isinstance(value, list)
                else ABSENT
            )
    return value


def write(item: Object, path: Path, value: Any) -> None:
    """For a field that is there. ABSENT takes it away."""
    parent = read(item, path[:-1])
    if value is ABSENT:
        del parent[path[-1]]
    else:
        parent[path[-1]] = value


def _entries(item: Object) -> Iterator[Object]:
    found = dig(item, "metadata", "managedFields", default=())
    return (
        entry for entry in found if entry.get("subresource") != "status" and {"manager", "fieldsV1"} <= entry.keys()
    )


def _paths(tree: Object, above: Path = ()) -> Iterator[Path]:
    for name, below in tree.items():
        kind, _, text = name.partition(":")
        if kind == "k":
            yield from _paths(below, (*above, json.loads(text)))
        elif kind == "f" and below:
            yield from _paths(below, (*above, text))
        elif kind == "f" and not (above and isinstance(above[-1], dict) and text in above[-1]):
            yield (*above, text)


def _is_picked(entry: Any, keys: dict[str, Any]) -> bool:
    """A port's protocol is the one key that has a default."""
    return isinstance(entry, dict) and all(
        {"protocol": "TCP", **entry}.get(key) == value for key, value in keys.items()
    )
