"""How a child's labels relate to its parent's: a cluster's to its template's, a group's to its cluster's."""

from collections.abc import Mapping
from typing import NamedTuple

from moorage.model.errors import InvalidError

Labels = Mapping[str, str]


class LabelChanges(NamedTuple):
    overridden: dict[str, str]  # Holds the parent's values, as in Magnum.
    added: dict[str, str]
    skipped: dict[str, str]


def inherit(parent: Labels, sent: Labels | None, *, merge: bool) -> dict[str, str]:
    if not sent:
        return dict(parent)
    return {**parent, **sent} if merge else dict(sent)


def compare(parent: Labels, child: Labels) -> LabelChanges:
    overridden, added, skipped = {}, dict(child), {}
    for key, value in parent.items():
        if key not in added:
            skipped[key] = value
        elif added.pop(key) != value:
            overridden[key] = value
    return LabelChanges(overridden, added, skipped)


def whole_number(labels: Labels, key: str) -> int:
    """The label as a count; 0 when it is absent."""
    text = labels.get(key, "0").strip()
    if not (text.isascii() and text.isdigit() and len(text) < 10):
        raise InvalidError(f"The label {key} must be a whole number, not {text!r}")
    return int(text)
