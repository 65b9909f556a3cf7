"""Kubernetes objects as plain JSON: reading them from YAML as Kubernetes would, and naming them."""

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
    """The maps of a YAML stream, with each List replaced by its items. Raises yaml.YAMLError."""
    level = 0
    for event in yaml.parse(text, _Loader) if len(text) > 5000 else ():
        # The C loader recurses without a limit.
        level += isinstance(event, yaml.CollectionStartEvent) - isinstance(event, yaml.CollectionEndEvent)
        if level > 200:
            raise yaml.YAMLError("it is nested too deeply")
    found = [item for item in yaml.load_all(text, _Loader) if isinstance(item, dict)]
    return [
        item for outer in found for item in ((outer.get("items") or []) if outer.get("kind") == "List" else [outer])
    ]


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
