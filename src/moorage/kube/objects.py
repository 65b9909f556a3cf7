"""Kubernetes objects as plain JSON: reading them from YAML as Kubernetes would, and naming them."""

import json
import re
from collections.abc import Mapping
from typing import Any, ClassVar, NamedTuple

import yaml

Object = Mapping[str, Any]
_TAG = "tag:yaml.org,2002:"
_TRUE = "y|Y|yes|Yes|YES|true|True|TRUE|on|On|ON"
_FALSE = "n|N|no|No|NO|false|False|FALSE|off|Off|OFF"


class _Loader(getattr(yaml, "CSafeLoader", yaml.SafeLoader)):  # type: ignore[misc]
    """Go's YAML has no dates and no base 60, and reads a bare y and 1e3 otherwise than PyYAML."""

    yaml_implicit_resolvers: ClassVar[dict[Any, Any]] = {}
    bool_values: ClassVar[dict[str, bool]] = yaml.SafeLoader.bool_values | {"y": True, "n": False}

    def construct_mapping(self, node: Any, deep: bool = False) -> dict[str, Any]:
        found = super().construct_mapping(node, deep)
        return {key if isinstance(key, str) else str(key).lower(): value for key, value in found.items()}


for _kind, _pattern, _first in (
    ("bool", f"{_TRUE}|{_FALSE}", list("yYnNtTfFoO")),
    ("int", r"[-+]?(0[0-7_]*|[1-9][0-9_]*|0x[0-9a-fA-F_]+|0o[0-7]+|0b[01_]+)", list("-+0123456789")),
    ("float", r"[-+]?(\.[0-9]+|[0-9]+(\.[0-9]*)?)([eE][-+]?[0-9]{1,2})?", list("-+.0123456789")),
    ("null", "~|null|Null|NULL|", ["~", "n", "N", ""]),
    ("merge", "<<", ["<"]),
):
    _Loader.add_implicit_resolver(_TAG + _kind, re.compile(f"(?:{_pattern})$"), _first)


class Ref(NamedTuple):
    kind: str
    namespace: str
    name: str

    def __str__(self) -> str:
        return f"{self.kind} {self.namespace}/{self.name}" if self.namespace else f"{self.kind} {self.name}"


def parse(text: str | bytes) -> list[dict[str, Any]]:
    """The maps of a YAML stream, with each kind of list replaced by its items. Raises yaml.YAMLError."""
    level = 0
    for event in yaml.parse(text, _Loader) if len(text) > 5000 else ():
        # The C loader recurses without a limit.
        level += isinstance(event, yaml.CollectionStartEvent) - isinstance(event, yaml.CollectionEndEvent)
        if level > 200:
            raise yaml.YAMLError("it is nested too deeply")
    return _unlisted(list(yaml.load_all(text, _Loader)), {})


def as_json(value: object) -> str:
    """For a reader of YAML, which knows no escaped surrogates, and forbids or folds some raw characters."""
    text = json.dumps(value, ensure_ascii=False)
    return re.sub("[\x7f-\x9f\u2028\u2029\ufeff\ufffe\uffff]", lambda match: f"\\u{ord(match[0]):04x}", text)


def _unlisted(items: list[Any], defaults: Object) -> list[dict[str, Any]]:
    """The entries of a ConfigMapList, say, need not repeat their kind."""
    found = []
    for item in ({**defaults, **entry} for entry in items if isinstance(entry, dict)):
        kind = str(item.get("kind"))
        if kind == "List" or (kind.endswith("List") and isinstance(item.get("items", ""), list | None)):
            inner = {"apiVersion": item.get("apiVersion"), "kind": kind[:-4]} if kind != "List" else {}
            found += _unlisted(item.get("items") or [], inner)
        else:
            found.append(item)
    return found


def ref(item: Object) -> Ref:
    return Ref(item["kind"], item["metadata"].get("namespace") or "", str(item["metadata"].get("name", "")))


def key_of(item: Object) -> tuple[str, str]:
    return item["metadata"].get("namespace", ""), item["metadata"]["name"]


def dig(item: Any, *path: str, default: Any = None) -> Any:
    for key in path:
        item = item.get(key) if isinstance(item, Mapping) else None
    return default if item is None else item


def has_labels(item: Object, labels: Mapping[str, str]) -> bool:
    return labels.items() <= dict(dig(item, "metadata", "labels", default={})).items()


def condition(item: Object, kind: str) -> Object:
    """Empty if it has none of this type."""
    return next((entry for entry in dig(item, "status", "conditions", default=()) if entry["type"] == kind), {})


def revision(item: Object) -> int:
    return int(item["metadata"]["resourceVersion"])
