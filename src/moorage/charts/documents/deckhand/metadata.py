"""What a document's metadata may say about its rendering."""

import re
from collections.abc import Iterator
from typing import Any

from moorage.charts.documents import schema
from moorage.charts.documents.deckhand import paths
from moorage.charts.documents.document import Document
from moorage.charts.documents.problems import Problem
from moorage.charts.documents.reader import Items, Map
from moorage.charts.documents.schema import ANY, Shape

_MOST_PATTERN = 1000
# The `regex` library writes a counted repeat out in full when it compiles.
_MOST_REPEATS = 10_000


def _parse_path(text: str) -> paths.Path:
    return paths.parse(text if text.startswith((".", "$")) else f".{text}")


def _path_fault(text: str) -> str | None:
    try:
        _parse_path(text)
    except ValueError as error:
        return str(error)
    return None


def _pattern_fault(text: str) -> str | None:
    repeats = 1
    for count in re.findall(r"\{([0-9]+)", text[:_MOST_PATTERN]):
        repeats *= max(1, int(count))
    if len(text) > _MOST_PATTERN or repeats > _MOST_REPEATS:
        return f"passes the limit of {_MOST_PATTERN} characters, or of {_MOST_REPEATS:,} counted repeats"
    try:
        re.compile(text)
    except (re.error, RecursionError, OverflowError) as error:
        return f"is not a regular expression: {error}"
    return None


_TEXT, _FLAG, _NUMBER = Shape((str,)), Shape((bool,)), Shape((int,))
_PATH, _PATTERN = Shape((str,), rule=_path_fault), Shape((str,), rule=_pattern_fault)
_LABELS = schema.record(others=Shape((str, int, bool)))
_ACTION = schema.record("method", "path", method=schema.one_of("merge", "replace", "delete"), path=_PATH)
_SOURCE_KEYS = {"schema": _TEXT, "name": _TEXT, "path": _PATH, "pattern": _PATTERN, "deepcopy": _FLAG}
_SOURCE = Shape((Map,), _SOURCE_KEYS | {"match_group": _NUMBER}, ("schema", "name", "path"))
_DESTINATION = schema.record("path", path=_PATH, pattern=_PATTERN, recurse=schema.record(depth=_NUMBER))
_DESTINATIONS = Shape((Map, Items), _DESTINATION.keys, _DESTINATION.required, items=_DESTINATION)
_METADATA = schema.record(
    others=ANY,
    replacement=_FLAG,
    layeringDefinition=schema.record(
        layer=_TEXT, abstract=_FLAG, parentSelector=_LABELS, actions=schema.list_of(_ACTION)
    ),
    substitutions=schema.list_of(schema.record("src", "dest", src=_SOURCE, dest=_DESTINATIONS)),
)


def faults(document: Document) -> Iterator[Problem]:
    given = document.metadata.copy()
    for key in [key for key, value in given.items() if value is None]:
        del given[key]
    return (document.problem(*fault) for fault in schema.check(given, _METADATA, given.place, "metadata"))


def layering(document: Document) -> Map:
    found = document.metadata.get("layeringDefinition")
    return found if isinstance(found, Map) else Map(document.metadata.place)


def is_abstract(document: Document) -> bool:
    return layering(document).get("abstract") is True


def is_replacement(document: Document) -> bool:
    return document.metadata.get("replacement") is True


def substitutions(document: Document) -> list[Map]:
    return maps(document.metadata.get("substitutions"))


def maps(value: Any) -> list[Map]:
    return [item for item in (value if isinstance(value, list) else [value]) if isinstance(item, Map)]


def path_in(item: Map) -> paths.Path:
    return _parse_path(str(item.get("path")))
