"""Unified diffs of objects, in which no Secret's content appears."""

import base64
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import Any

import yaml

from moorage.charts import masking
from moorage.charts.ownership import placed
from moorage.kube.objects import Object, Ref, dig
from moorage.util.line_diff import unified_diff

_SECRET_PARTS = ("data", "stringData")
_LAST_APPLIED = "kubectl.kubernetes.io/last-applied-configuration"


def between(old: Iterable[Object], new: Iterable[Object], namespace: str, secrets: Iterable[str] = ()) -> str:
    before, after = ({placed(item, namespace): item for item in items} for items in (old, new))
    return of([(ref, before.get(ref), after.get(ref)) for ref in {**after, **before}], secrets)


def of(changes: list[tuple[Ref, Object | None, Object | None]], known: Iterable[str] = ()) -> str:
    """A Secret's text is masked wherever else it turns up, and so are the `known` secrets."""
    texts = {text for _, *pair in changes for item in pair for text in _secret_texts(item)}
    secrets = sorted(texts.union(masking.forms(known)), key=len, reverse=True)
    lines: list[str] = []
    for ref, old, new in changes:
        if old != new:
            before, after = _lines(_masked(old, new, "before"), secrets), _lines(_masked(new, old, "after"), secrets)
            old_name, new_name = (str(ref) if item else "(absent)" for item in (old, new))
            lines += unified_diff(before, after, old_name, new_name)
    return "".join(lines)


def _masked(item: Object | None, other: Object | None, when: str) -> Object | None:
    if item is None or item["kind"] != "Secret":
        return item
    result = dict(item)
    for part in _SECRET_PARTS:
        if isinstance(values := item.get(part), dict):
            changed = {key for key in values if dig(other, part, key, default=values[key]) != values[key]}
            result[part] = {key: f"(masked, {when})" if key in changed else "(masked)" for key in values}
        elif values:
            result[part] = "(masked)"
    if annotations := dig(item, "metadata", "annotations"):
        kept = {key: value for key, value in annotations.items() if key != _LAST_APPLIED}
        result["metadata"] = {**item["metadata"], "annotations": kept}
    return result


def _secret_texts(item: Object | None) -> Iterator[str]:
    for part in _SECRET_PARTS if item and item["kind"] == "Secret" else ():
        values = dig(item, part)
        for text in map(str, values.values() if isinstance(values, dict) else ()):
            forms = [text]
            with suppress(ValueError):
                forms.append(base64.b64decode(text, validate=True).decode())
            yield from (form for form in forms if len(form) >= masking.SHORTEST_GUESSED)


def _lines(item: Object | None, secrets: list[str]) -> list[str]:
    text = yaml.dump(masking.masked(item, secrets), Dumper=_Dumper, allow_unicode=True, width=1000) if item else ""
    return text.splitlines(True)


class _Dumper(yaml.SafeDumper):
    def represent_scalar(self, tag: str, value: Any, style: str | None = None) -> yaml.ScalarNode:
        """A file inside a ConfigMap is shown line by line."""
        return super().represent_scalar(tag, value, "|" if "\n" in value else style)
