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


def following(old: Labels, new: Labels, child: Labels) -> dict[str, str | None]:
    """How a child's labels change when its parent's go from `old` to `new`. None removes one.

    A child that was given labels in place of its parent's keeps them: Terraform would replace the cluster otherwise.
    """
    inherits = old.keys() <= child.keys() and bool(old or not child)
    keys = {key for key in {*old, *new} if inherits and child.get(key) == old.get(key)} | (child.keys() & {"kube_tag"})
    return {key: new.get(key) for key in sorted(keys) if child.get(key) != new.get(key)}


def patched(labels: Labels, changes: Mapping[str, str | None]) -> dict[str, str]:
    return {key: value for key, value in {**labels, **changes}.items() if value is not None}


def is_on(labels: Labels, key: str) -> bool:
    return labels.get(key, "").strip().lower() in ("true", "t", "yes", "y", "on", "1")


def flag(labels: Labels, key: str, *, default: bool) -> bool:
    text = labels.get(key, "").strip().lower()
    if not is_on(labels, key) and text not in ("", "false", "f", "no", "n", "off", "0"):
        raise InvalidError(f"The label {key} must be true or false, not {labels[key]!r}")
    return is_on(labels, key) if text else default


def whole_number(labels: Labels, key: str) -> int:
    """The label as a count; 0 when it is absent."""
    text = labels.get(key, "0").strip()
    if not (text.isascii() and text.isdigit() and len(text) < 10):
        raise InvalidError(f"The label {key} must be a whole number, not {text!r}")
    return int(text)
