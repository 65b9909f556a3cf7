"""Rendered documents as YAML, and where each of their values was written."""

import io
import json
from collections.abc import Iterable, Iterator
from functools import lru_cache
from typing import Any

import yaml

from moorage.charts import masking
from moorage.charts.documents.deckhand import paths
from moorage.charts.documents.document import Document
from moorage.charts.documents.problems import Place
from moorage.charts.documents.reader import BareKey, entries

_DUMPER = getattr(yaml, "CSafeDumper", yaml.SafeDumper)
_LONGEST_SHOWN = 60


def as_yaml(documents: Iterable[Document]) -> str:
    """It hands the emitter events, since `yaml.dump` takes four times as long over a site."""
    events: list[yaml.Event] = [yaml.StreamStartEvent()]
    scalars = yaml.SafeDumper(io.StringIO())
    start_map, end_map = yaml.MappingStartEvent(None, None, True, flow_style=False), yaml.MappingEndEvent()
    start_list, end_list = yaml.SequenceStartEvent(None, None, True, flow_style=False), yaml.SequenceEndEvent()

    @lru_cache(maxsize=None, typed=True)
    def scalar(value: Any) -> yaml.Event:
        if isinstance(value, BareKey):
            return yaml.ScalarEvent(None, None, (True, True), str(value))
        node: Any = scalars.represent_data(value)
        may_be_plain = scalars.resolve(yaml.ScalarNode, node.value, (True, False)) == node.tag  # type: ignore[no-untyped-call]
        return yaml.ScalarEvent(None, None, (may_be_plain, True), node.value, style="|" if "\n" in node.value else None)

    def add(value: Any) -> None:
        if isinstance(value, dict):
            events.append(start_map)
            for key, inner in value.items():
                events.append(scalar(key))
                add(inner)
            events.append(end_map)
        elif isinstance(value, list):
            events.append(start_list)
            for inner in value:
                add(inner)
            events.append(end_list)
        else:
            events.append(scalar(value))

    for document in documents:
        events.append(yaml.DocumentStartEvent(explicit=True))
        add(as_data(document))
        events.append(yaml.DocumentEndEvent())
    text: str = yaml.emit([*events, yaml.StreamEndEvent()], Dumper=_DUMPER, allow_unicode=True, width=1000)
    return text


def as_data(document: Document) -> dict[str, Any]:
    return {**document.whole, "data": document.data} if "data" in document.whole or document.data else document.whole


def origins(document: Document) -> Iterator[tuple[str, str, str]]:
    """Each value's path, the start of the value with secrets masked, and its files."""
    secrets = masking.forms(document.secrets.within(document.data))
    for path, value, place in _leaves(document.data, (), document.place):
        shown = json.dumps("(masked)" if document.is_secret else masking.masked(value, secrets), ensure_ascii=False)
        parts = f", with {', '.join(map(str, place.parts))}" if place.parts else ""
        yield paths.written(path), shown[:_LONGEST_SHOWN] + "..." * (len(shown) > _LONGEST_SHOWN), f"{place}{parts}"


def _leaves(value: Any, path: paths.Path, place: Place) -> Iterator[tuple[paths.Path, Any, Place]]:
    for key, inner in entries(value):
        yield from _leaves(inner, (*path, key), paths.find(value, (key,), place)[1])
    if not entries(value):
        yield path, value, place
