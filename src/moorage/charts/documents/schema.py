"""The fields of each kind of document. The same table checks documents and gives `--set` its types."""

import difflib
import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

from moorage.charts.documents.problems import Place
from moorage.charts.documents.reader import Items, Map

WAIT_TYPES = ("job", "daemonset", "statefulset", "deployment", "pod")
_TYPE_NAMES: dict[type, str] = {
    str: "text",
    bool: "true or false",
    int: "a whole number",
    Map: "a map",
    Items: "a list",
}


@dataclass(frozen=True)
class Shape:
    """What a value may be. It may have several types, as `test` has."""

    types: tuple[type, ...]
    keys: Mapping[str, "Shape"] = field(default_factory=dict)
    required: tuple[str, ...] = ()
    others: "Shape | None" = None
    """Of the keys that are not listed. With none, such a key is an error."""
    items: "Shape | None" = None
    rule: Callable[[Any], str | None] | None = None


ANY = Shape(())


def check(value: Any, shape: Shape, place: Place, path: str) -> Iterator[tuple[Place, str, str]]:
    """The place, the path and the wording of each fault."""
    if shape is ANY:
        return
    if type(value) not in shape.types:
        actual = (
            "empty" if value is None else _TYPE_NAMES[type(value)] if isinstance(value, dict | list) else repr(value)
        )
        advice = "; quote it" if str in shape.types and isinstance(value, int | float) else ""
        yield place, path, f"must be {' or '.join(_TYPE_NAMES[kind] for kind in shape.types)}, not {actual}{advice}"
        return
    if isinstance(value, Map):
        yield from ((place, f"{path}.{key}", "is required") for key in shape.required if key not in value)
        for key, inner in value.items():
            if inner_shape := shape.keys.get(key, shape.others):
                yield from check(inner, inner_shape, value.place_of(key), f"{path}.{key}")
            else:
                yield value.place_of(key), f"{path}.{key}", "is not a known field" + suggestion(key, shape.keys)
    elif isinstance(value, Items) and shape.items:
        for index, inner in enumerate(value):
            yield from check(inner, shape.items, value.places[index], f"{path}[{index}]")
    if shape.rule and (complaint := shape.rule(value)):
        yield place, path, complaint


def suggestion(word: str, known: Mapping[str, object]) -> str:
    close = difflib.get_close_matches(word[:100], known, n=1)
    return f"; did you mean {close[0]}?" if close else ""


def record(*required: str, others: Shape | None = None, **keys: Shape) -> Shape:
    return Shape((Map,), keys, required, others)


def list_of(items: Shape) -> Shape:
    return Shape((Items,), items=items)


def _text(pattern: str, complaint: str) -> Shape:
    return Shape((str,), rule=lambda text: None if re.fullmatch(pattern, text) else f"{complaint}, not {text!r}")


def one_of(*words: str) -> Shape:
    return _text("|".join(words), f"must be one of {', '.join(words)}")


def _min_ready(value: int | str) -> str | None:
    is_valid = value >= 0 if isinstance(value, int) else re.fullmatch(r"(100|[0-9]{1,2})%", value)
    return None if is_valid else f'must be a count, or a whole percentage such as "50%", not {value!r}'


def _wait_item(item: Map, kind: str | None = None) -> str | None:
    kind = kind or item.get("type")
    if "min_ready" in item and kind in ("job", "pod"):
        return f"has min_ready, which a {kind} does not take"
    if "allow_async_updates" in item and kind in ("job", "pod", "deployment"):
        return f"has allow_async_updates, which a {kind} does not take"
    return None


def _source(source: Map) -> str | None:
    if source.get("type") == "helm" and not source.keys() & {"chart", "subpath"}:
        return "needs the name of the repository's chart, in chart"
    return None


_TEXT, _FLAG, _FREE = Shape((str,)), Shape((bool,)), record(others=ANY)
_SECONDS = Shape((int,), rule=lambda number: None if 0 <= number < 10**8 else "must be a number of seconds")
_LABELS = record(others=_TEXT)
_NAMES = list_of(_TEXT)
_RELEASE = _text(r"[a-z0-9]([-a-z0-9.]*[a-z0-9])?", "must be lower-case letters, digits, '-' and '.'")
# A leading dash would make an option of it.
_ARGUMENT = _text(r"[^-\x00-\x20][^\x00-\x1f]*", "must not be empty, or start with '-' or a space")
_SOURCE_KEYS = {
    "type": one_of("local", "tar", "git", "helm", "oci"),
    "location": _ARGUMENT,
    "subpath": _text(r"[^\x00]*", "must be a path"),
    "reference": _text(r"[^-+\x00-\x20:*][^\x00-\x20:*]*", "must be a branch, tag, commit or ref"),
    "chart": _ARGUMENT,
    "version": _ARGUMENT,
    "proxy_server": _TEXT,
    "auth_method": _TEXT,
}
_SOURCE = Shape((Map,), _SOURCE_KEYS, ("type", "location"), ANY, rule=_source)
_ITEM_KEYS = {"type": one_of(*WAIT_TYPES), "labels": _LABELS, "min_ready": Shape((int, str), rule=_min_ready)}
_ITEM_KEYS_V2 = _ITEM_KEYS | {"required": _FLAG, "allow_async_updates": _FLAG}
_TEST_KEYS = {"enabled": _FLAG, "timeout": _SECONDS, "options": record(cleanup=_FLAG)}
_ACTIONS = list_of(record("type", type=_TEXT, name=_TEXT, labels=_LABELS))
_CHART_KEYS = {
    "release": _RELEASE,
    "namespace": _text(r"[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?", "must be up to 63 lower-case letters, digits and '-'"),
    "values": _FREE,
    "dependencies": _NAMES,
    "source": _SOURCE,
    "protected": record(continue_processing=_FLAG),
    "delete": record(timeout=_SECONDS, others=ANY),
}


def _wait(resources: Shape) -> Shape:
    return record(timeout=_SECONDS, labels=_LABELS, native=record(enabled=_FLAG), resources=resources)


def _edits(kind: str) -> Shape:
    """In v2's map: false, an item, or a list of items."""

    def rule(value: object) -> str | None:
        if value is True:
            return "must be false, a map or a list; {} waits for every one"
        return _wait_item(value, kind) if isinstance(value, Map) else None

    return Shape((bool, Map, Items), _ITEM_KEYS_V2, items=Shape((Map,), _ITEM_KEYS_V2, rule=rule), rule=rule)


_MANIFEST = record("release_prefix", "chart_groups", others=None, release_prefix=_RELEASE, chart_groups=_NAMES)
_GROUP_KEYS = {"chart_group": _NAMES, "sequenced": _FLAG, "name": _TEXT, "description": _TEXT}
SHAPES = {
    "armada/Manifest/v1": _MANIFEST,
    "armada/Manifest/v2": _MANIFEST,
    "armada/ChartGroup/v1": record("chart_group", test_charts=_FLAG, **_GROUP_KEYS),
    "armada/ChartGroup/v2": record("chart_group", **_GROUP_KEYS),
    "armada/Chart/v1": record(
        "release",
        "namespace",
        "chart_name",
        "source",
        chart_name=_TEXT,
        test=Shape((bool, Map), _TEST_KEYS),
        timeout=_SECONDS,
        wait=_wait(list_of(Shape((Map,), _ITEM_KEYS, ("type",), rule=_wait_item))),
        install=_FREE,
        upgrade=record(
            no_hooks=_FLAG,
            options=record(force=_FLAG, recreate_pods=_FLAG),
            pre=record(delete=_ACTIONS, update=_ACTIONS, create=_ACTIONS),
            post=record(create=_ACTIONS),
        ),
        **_CHART_KEYS,
    ),
    "armada/Chart/v2": record(
        "release",
        "namespace",
        "source",
        test=record(**_TEST_KEYS),
        wait=_wait(
            Shape(
                (Items, Map),
                {kind: _edits(kind) for kind in WAIT_TYPES},
                items=Shape((Map,), _ITEM_KEYS_V2, ("type",), rule=_wait_item),
            )
        ),
        upgrade=record(
            options=record(force=_FLAG, no_hooks=_FLAG),
            pre=record(delete=list_of(record("type", type=_TEXT, labels=_LABELS))),
        ),
        **_CHART_KEYS,
    ),
}
