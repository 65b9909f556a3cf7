"""`--values` files, and then `--set`. Both copy what they change, since aliases share their values."""

import re
from collections.abc import Iterable
from typing import Any

from moorage.charts.documents import schema
from moorage.charts.documents.document import Document
from moorage.charts.documents.problems import Place, Problem
from moorage.charts.documents.reader import MOST_DEPTH, Items, Map
from moorage.charts.documents.schema import ANY, Shape

_KINDS = {"chart": "Chart", "chart_group": "ChartGroup", "manifest": "Manifest"}
_SETTING = re.compile(r"(?P<kind>\w+):(?P<name>[^:=]+):(?P<path>[^=]+)=(?P<value>.*)", re.DOTALL)
_WHOLE_NUMBER = re.compile(r"-?(0|[1-9][0-9]{0,17})")
_FLAGS = {"true": True, "false": False}


def merge_documents(documents: list[Document], partial: Iterable[Document], problems: list[Problem]) -> None:
    for change in partial:
        target = next((item for item in documents if (item.schema, item.name) == (change.schema, change.name)), None)
        if target is None:
            message = f"no document has this name and the schema {change.schema}, so it overrides nothing"
            problems.append(change.problem(change.place, "", message, "warning"))
        elif change.data is not None:
            target.data = _merged(target.data, change.data, change.place)


def apply_setting(documents: list[Document], setting: str, problems: list[Problem]) -> None:
    # The value may be a password, so messages leave it out.
    place = Place(f"--set {setting.partition('=')[0]}")
    match = _SETTING.fullmatch(setting)
    if not match or match["kind"] not in _KINDS:
        problems.append(Problem(place, f"must be KIND:NAME:PATH=VALUE, where KIND is {', '.join(_KINDS)}"))
        return
    known = {item.name: item for item in reversed(documents) if item.kind == _KINDS[match["kind"]]}
    keys = [key for part in re.split(r"(?<!\\)\.", match["path"]) for key in _keys(part.replace("\\.", "."))]
    if (target := known.get(match["name"])) is None:
        message = f"there is no {match['kind']} {match['name']}" + schema.suggestion(match["name"], known)
        problems.append(Problem(place, message, kind="reference"))
    elif "" in keys or len(keys) > MOST_DEPTH:
        problems.append(Problem(place, "the path must be keys with single dots between them"))
    else:
        try:
            target.data = _with(target.data, schema.SHAPES[target.schema], keys, match["value"], place)
        except ValueError as error:
            problems.append(target.problem(place, "", str(error)))


def _merged(old: Any, new: Any, place: Place) -> Any:
    if isinstance(old, list) and isinstance(new, str):
        return _split(new, place)
    if not (isinstance(old, Map) and isinstance(new, Map)):
        return new
    result = old.copy()
    for key, value in new.items():
        result.put(key, _merged(old.get(key), value, new.place_of(key)), new.place_of(key))
    return result


def _keys(part: str) -> list[str | int]:
    """`hosts[0]` is the key hosts, and then the entry 0."""
    match = re.fullmatch(r"([^\[]*)((?:\[[0-9]{1,9}\])+)", part)
    return [match[1], *map(int, re.findall("[0-9]+", match[2]))] if match else [part]


def _with_entry(old: Any, shape: Shape, index: int, keys: list[str | int], text: str, place: Place) -> Items:
    if not isinstance(old, Items | None):
        raise ValueError(f"[{index}] picks an entry of a list, and that is no list")
    if index > len(old or ()):
        raise ValueError(f"the list has {len(old or ())} entries in the documents, so [{index}] would leave a gap")
    result = Items()
    result[:], result.places = old or (), list(old.places if old else ())
    result[index : index + 1] = [_with(next(iter(result[index:]), None), shape.items or ANY, keys, text, place)]
    result.places[index : index + 1] = [place]
    return result


def _with(old: Any, shape: Shape, keys: list[str | int], text: str, place: Place) -> Any:
    if not keys:
        return _typed(text, old, shape, place)
    if isinstance(keys[0], int):
        return _with_entry(old, shape, keys[0], keys[1:], text, place)
    if "[" in keys[0]:
        raise ValueError(f"{keys[0]} is not a key with a list's index, such as hosts[0]")
    if isinstance(old, list):
        raise ValueError(f"{keys[0]} is inside a list; pick an entry, as in hosts[0].{keys[0]}")
    result = old.copy() if isinstance(old, Map) else Map(place)
    inner_shape = shape.keys.get(keys[0]) or shape.others or ANY
    result.put(keys[0], _with(result.get(keys[0]), inner_shape, keys[1:], text, place), place)
    return result


def _typed(text: str, old: object, shape: Shape, place: Place) -> object:
    """The field says which type it needs. Inside `values`, the value that is there does; or else Helm's rules."""
    is_free = shape is ANY and (old is None or isinstance(old, dict))
    types = shape.types or ((bool, int) if is_free else (type(old),))
    if bool in types and text.lower() in _FLAGS:
        return _FLAGS[text.lower()]
    if int in types and _WHOLE_NUMBER.fullmatch(text):
        return int(text)
    if Items in types:
        items = _split(text, place)
        if isinstance(old, list) and old and not isinstance(old[0], dict | list):
            items[:] = [_typed(item, old[0], ANY, place) for item in items]
        return items
    if shape is ANY and isinstance(old, int | float) and re.fullmatch(r"-?(0|[1-9][0-9]{0,17})(\.[0-9]*[1-9])?", text):
        return float(text) if "." in text else int(text)
    return None if is_free and text == "null" else text


def _split(text: str, place: Place) -> Items:
    items = Items()
    items.extend(text.split(",") if text else ())
    items.places += [place] * len(items)
    return items
