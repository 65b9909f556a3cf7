"""Recognises a document that Deckhand has yet to render.

A rendered document keeps its metadata, so a parent or a substitution alone proves nothing.
"""

import re
from functools import partial
from typing import Any

from moorage.charts.documents.document import Document
from moorage.charts.documents.problems import Problem

_ADVICE = (
    "so it needs Deckhand's rendering first (as by `pegleg site render`); Moorage does no layering or substitution"
)
_ABSENT = object()


def check(document: Document, *, is_valid: bool) -> Problem | None:
    metadata = document.metadata
    layering = metadata["layeringDefinition"] if isinstance(metadata.get("layeringDefinition"), dict) else {}
    at_layering = partial(document.problem, metadata.place_of("layeringDefinition"), "metadata.layeringDefinition")
    if layering.get("abstract"):
        return at_layering(f"the document is abstract, {_ADVICE}")
    if layering.get("parentSelector") and not is_valid:
        return at_layering(f"the document is incomplete without its parent, {_ADVICE}")
    for substitution in _maps(metadata.get("substitutions")):
        for destination in _maps(substitution.get("dest")):
            if not _is_filled(document.data, destination):
                message = f"the substitution into {destination.get('path')} has not been made, {_ADVICE}"
                return document.problem(metadata.place_of("substitutions"), "metadata.substitutions", message)
    if layering.get("parentSelector"):
        return at_layering("it has a parent, and is taken as already rendered by Deckhand", "warning")
    return None


def _maps(value: object) -> list[dict[str, Any]]:
    return [item for item in (value if isinstance(value, list) else [value]) if isinstance(item, dict)]


def _is_filled(value: Any, destination: dict[str, Any]) -> bool:
    for quoted, plain in re.findall(r"'([^']*)'|([^.$\[\]']+)", str(destination.get("path", ""))):
        key = quoted or plain
        if isinstance(value, list):
            value = {str(index): item for index, item in enumerate(value)}
        value = value.get(key, _ABSENT) if isinstance(value, dict) else _ABSENT
    # A pattern is a regular expression, and nearly always a plain placeholder.
    placeholder = str(destination.get("pattern", "")).strip("^$()")
    return value not in (_ABSENT, None) and not (placeholder and placeholder in str(value))
