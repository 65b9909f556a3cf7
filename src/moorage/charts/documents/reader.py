"""YAML 1.1, as Armada reads it, into maps and lists that know where each entry was written.

It works from the parser's events, so that it can stop at a limit before any recursion or expansion happens.
"""

import base64
import math
import re
from collections.abc import Iterator
from typing import Any, NamedTuple

import yaml

from moorage.charts.documents.problems import Place, Problem

MOST_BYTES = 16 * 1024 * 1024
MOST_DEPTH = 100
MOST_NODES = 500_000
MOST_EXPANDED_BYTES = 2 * MOST_BYTES
_LOADER = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
_TAG = "tag:yaml.org,2002:"
_PLAIN_AS_IT_LOOKS = re.compile(r"(?i:true|false)|[-+]?(0|[1-9][0-9]*)(\.0|\.[0-9]*[1-9]([eE][-+][0-9]+)?)?|\.[0-9]+")
_TOO_DEEP = f"this is nested deeper than the limit of {MOST_DEPTH} levels"
_HINTS = {
    b"\t": "; indent with spaces, not tabs",
    b"\xc2\xa0": "; the line holds a no-break space",
    b"```": "; remove the Markdown fence",
}
_MERGE = object()


class BareKey(str):
    """A key that YAML reads as a number, a flag or null."""

    __slots__ = ()


class Map(dict[str, Any]):
    def __init__(self, place: Place) -> None:
        super().__init__()
        self.place = place
        self.places: dict[str, Place] = {}

    def put(self, key: str, value: object, place: Place) -> None:
        self[key], self.places[key] = value, place

    def place_of(self, key: str) -> Place:
        return self.places.get(key, self.place)

    def copy(self) -> "Map":
        twin = Map(self.place)
        twin.update(self)
        twin.places.update(self.places)
        return twin


class Items(list[Any]):
    def __init__(self) -> None:
        super().__init__()
        self.places: list[Place] = []

    def copy(self) -> "Items":
        twin = Items()
        twin[:], twin.places = self, self.places[:]
        return twin


class _Built(NamedTuple):
    value: Any
    nodes: int
    depth: int
    characters: int


class _RefusedError(Exception):
    pass


def read(content: bytes, file: str, problems: list[Problem]) -> list[Any]:
    """The documents that are not empty. An alias shares its anchor's value, as in Deckhand."""
    if len(content) > MOST_BYTES:
        problems.append(Problem(Place(file), f"it is larger than the limit of {MOST_BYTES >> 20} MiB", kind="syntax"))
        return []
    reader = _Reader(content, file, problems)
    try:
        return [document for document in reader.documents() if document is not None]
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else None
        written = b"".join(content.splitlines()[line - 1 : line]) if line else b""
        hint = "".join(advice for sign, advice in _HINTS.items() if sign in written)
        # libyaml reads ahead, and may meet a limit of its own before we meet ours.
        cause = _TOO_DEEP if "nesting depth" in str(error.problem) else f"this is not valid YAML: {error.problem}{hint}"
        problems.append(Problem(Place(file, line), cause, kind="syntax"))
    except yaml.reader.ReaderError as error:
        place = Place(file, content.count(b"\n", 0, error.position) + 1)
        problems.append(Problem(place, f"this is not UTF-8 text ({error.reason})", kind="syntax"))
    except _RefusedError as error:
        problems.append(Problem(reader.place, str(error), kind="syntax"))
    return []


class _Reader:
    def __init__(self, content: bytes, file: str, problems: list[Problem]) -> None:
        self._events: Iterator[Any] = yaml.parse(content, _LOADER)
        self._problems, self.place = problems, Place(file)
        self._anchors: dict[str, _Built] = {}
        self._nodes = self._characters = 0
        self._scalars = yaml.SafeLoader("")

    def documents(self) -> Iterator[Any]:
        for event in self._events:
            if isinstance(event, yaml.DocumentStartEvent):
                self._anchors.clear()
                yield self._node(self._next(), 1).value

    def _next(self) -> Any:
        event = next(self._events)
        self.place = Place(self.place.file, event.start_mark.line + 1)
        return event

    def _node(self, event: Any, level: int) -> _Built:
        before, characters = self._nodes, self._characters
        if isinstance(event, yaml.AliasEvent):
            if event.anchor not in self._anchors:
                raise _RefusedError(f"the alias *{event.anchor} has no finished anchor before it in this document")
            built = self._anchors[event.anchor]
            self._count(built.nodes, level + built.depth - 1, built.characters)
            return built
        self._count(1, level, len(getattr(event, "value", "")))
        if isinstance(event, yaml.ScalarEvent):
            value, depth = self._scalar(event), 0
        elif event.tag not in (None, "!", f"{_TAG}map", f"{_TAG}seq"):
            raise _RefusedError(f"the tag {event.tag} is not supported")
        else:
            value, depth = self._map(level) if isinstance(event, yaml.MappingStartEvent) else self._items(level)
        built = _Built(value, self._nodes - before, depth + 1, self._characters - characters)
        if event.anchor:
            self._anchors[event.anchor] = built
        return built

    def _count(self, nodes: int, level: int, characters: int) -> None:
        self._nodes += nodes
        self._characters += characters
        if self._characters > MOST_EXPANDED_BYTES:
            raise _RefusedError(
                f"with its aliases expanded, the file passes the limit of {MOST_EXPANDED_BYTES >> 20} MiB"
            )
        if level > MOST_DEPTH:
            raise _RefusedError(_TOO_DEEP)
        if self._nodes > MOST_NODES:
            raise _RefusedError(f"with its aliases expanded, the file passes the limit of {MOST_NODES:,} values")

    def _items(self, level: int) -> tuple[Items, int]:
        items, depth = Items(), 0
        while not isinstance(event := self._next(), yaml.SequenceEndEvent):
            items.places.append(self.place)
            built = self._node(event, level + 1)
            items.append("<<" if built.value is _MERGE else built.value)
            depth = max(depth, built.depth)
        return items, depth

    def _map(self, level: int) -> tuple[Map, int]:
        result, merged, depth = Map(self.place), [], 0
        while not isinstance(event := self._next(), yaml.MappingEndEvent):
            place, key = self.place, self._node(event, level + 1).value
            built = self._node(self._next(), level + 1)
            depth = max(depth, built.depth)
            if key is _MERGE:
                merged += built.value if isinstance(built.value, list) else [built.value]
                continue
            if isinstance(key, dict | list):
                raise _RefusedError("a key must be plain text; is this a template that was not filled in?")
            name = key if isinstance(key, str) else BareKey({None: "null"}.get(key, str(key).lower()))
            if name in result:
                self._warn(place, f"the key {name} is given twice, and this one wins")
            result.put(name, "<<" if built.value is _MERGE else built.value, place)
        for other in merged:
            if not isinstance(other, Map):
                raise _RefusedError("<< takes a map, or a list of maps")
            for name in [name for name in other if name not in result]:
                result.put(name, other[name], other.place_of(name))
        return result, depth

    def _scalar(self, event: Any) -> object:
        text, is_tagged = event.value, event.tag not in (None, "!")
        tag = event.tag if is_tagged else self._scalars.resolve(yaml.ScalarNode, text, event.implicit)  # type: ignore[no-untyped-call]
        kind = tag.removeprefix(_TAG)
        if kind in ("str", "timestamp", "value"):
            return text
        if kind == "merge":
            return _MERGE
        if kind not in ("null", "bool", "int", "float", "binary"):
            raise _RefusedError(f"the tag {tag} is not supported")
        try:
            if kind == "binary":
                return base64.b64decode(text).decode()
            if len(text) > 100:
                raise ValueError(text)
            value = self._scalars.yaml_constructors[tag](self._scalars, yaml.ScalarNode(tag, text))
        except (ValueError, LookupError):
            raise _RefusedError(f"{text[:40]!r} cannot be read as {kind}; if it is text, quote it") from None
        if isinstance(value, float) and not math.isfinite(value):
            raise _RefusedError(f"Helm cannot take the number {text}; if it is text, quote it")
        if not (is_tagged or kind == "null" or _PLAIN_AS_IT_LOOKS.fullmatch(text)):
            self._warn(
                self.place, f"the bare {text} is read as {str(value).lower()} (YAML 1.1); if it is text, quote it"
            )
        return value

    def _warn(self, place: Place, message: str) -> None:
        self._problems.append(Problem(place, message, kind="warning"))


def entries(value: object) -> list[tuple[str | int, Any]]:
    """Of a map or a list; anything else has none."""
    return list(value.items() if isinstance(value, dict) else enumerate(value) if isinstance(value, list) else ())
