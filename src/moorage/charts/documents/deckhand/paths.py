"""The part of JSONPath that names one value: keys, quoted keys and list indexes."""

import re
from typing import Any

from moorage.charts.documents.problems import Place
from moorage.charts.documents.reader import MOST_DEPTH, Items, Map

Path = tuple[str | int, ...]
MOST_INDEX = 9999
_PLAIN = r"[\w@/:-]+"
_STEP = re.compile(rf"""\.({_PLAIN})|\.?\[([0-9]{{1,9}})\]|(?:\.|\.?(\[))(['"])(.*?)\4(?(3)\])""")


def parse(text: str) -> Path:
    """Raises ValueError."""
    rest, position = text.removeprefix("$"), 0
    steps: list[str | int] = []
    while rest[position:] not in ("", "."):
        match = _STEP.match(rest, position)
        if not match or len(steps) >= MOST_DEPTH:
            raise ValueError(f"{text[:200]!r} is not a path to one value, such as .values.hosts[0].'a.b'")
        if match[2] and int(match[2]) > MOST_INDEX:
            raise ValueError(f"the index in {text} is over the limit of {MOST_INDEX}")
        steps.append(int(match[2]) if match[2] else match[1] or match[5])
        position = match.end()
    return tuple(steps)


def written(path: Path) -> str:
    def step(key: str | int) -> str:
        if isinstance(key, int):
            return f"[{key}]"
        return f".{key}" if re.fullmatch(_PLAIN, key) else f'."{key}"' if "'" in key else f".'{key}'"

    return "".join(map(step, path)) or "."


def find(value: Any, path: Path, place: Place) -> tuple[Any, Place]:
    """The value, or None, and where it was written. `place` is that of the whole."""
    for key in path:
        if isinstance(value, Map) and isinstance(key, str) and key in value:
            value, place = value[key], value.place_of(key)
        elif isinstance(value, Items) and isinstance(key, int) and key < len(value):
            value, place = value[key], value.places[key]
        else:
            return None, place
    return value, place


def put(whole: Any, path: Path, value: Any, place: Place) -> Any:
    """Changes `whole` in place where it can, makes what is missing on the way, and returns the result."""
    if not path:
        return value
    key, rest = path[0], path[1:]
    if whole is None:
        whole = Items() if isinstance(key, int) else Map(place)
    if isinstance(whole, Map) and isinstance(key, str):
        whole.put(key, put(whole.get(key), rest, value, place), whole.places.get(key, place) if rest else place)
    elif isinstance(whole, Items) and isinstance(key, int):
        for _ in range(len(whole), key + 1):
            whole.append(Map(place) if len(whole) < key else None)
            whole.places.append(place)
        whole[key] = put(whole[key], rest, value, place)
        whole.places[key] = whole.places[key] if rest else place
    else:
        raise ValueError(f"what should hold {written((key,))} is not a {'list' if isinstance(key, int) else 'map'}")
    return whole


def remove(whole: Any, path: Path) -> None:
    holder, _ = find(whole, path[:-1], Place(""))
    del holder[path[-1]], holder.places[path[-1]]
