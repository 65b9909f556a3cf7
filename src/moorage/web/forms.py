"""What was typed, and what is wrong with it, field by field."""

import base64
import hashlib
import json
import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import NamedTuple, TypeVar

from moorage.model import limits
from moorage.model.errors import MoorageError, UnauthenticatedError
from moorage.model.lookup import cluster_name
from moorage.model.node_settings import Taint
from moorage.web import pairs

WHOLE = ""
"""The key of an error that no one field caused."""
_LONGEST_TEXT, _LONGEST_LABEL, _LARGEST_NUMBER, _MOST_LINES_NAMED = 255, 65536, 1_000_000, 5
Spec = TypeVar("Spec")


class Field(NamedTuple):
    pattern: str | None
    """Found in the refusals that belong beside it."""
    stand_in: str | None = None
    """A value that is always right, to check the other fields with while this one is wrong."""


class Form:
    def __init__(self, values: Mapping[str, str]) -> None:
        self.values = dict(values)
        self.errors: dict[str, str] = {}
        self.refusal: MoorageError | None = None

    def raw(self, name: str) -> str:
        return self.values.get(name, "")

    def text(self, name: str, missing: str | None = None) -> str:
        """`missing` is the error for a field that may not be empty."""
        value = self.raw(name).strip()
        if missing and not value:
            self.errors[name] = missing
        elif not _is_text(value):
            self.errors[name] = f"Use one line of at most {_LONGEST_TEXT} characters"
        return value

    def matching(self, name: str, pattern: str, longest: int, advice: str, default: str | None = None) -> str:
        """Without a `default` it may not be empty."""
        value = self.raw(name).strip()
        if not value and default is not None:
            return default
        if len(value) > longest or not re.fullmatch(pattern, value):
            self.errors[name] = advice
        return value

    def cluster_name(self, name: str) -> str:
        try:
            return cluster_name(value := self.text(name))
        except ValueError as error:
            self.errors[name] = f"This cannot be a name: {error}" if value else "Enter a name"
            return value

    def confirms(self, kind: str, name: str, outcome: str) -> bool:
        """Whether the name of what is at stake was typed."""
        if self.text("name") != name:
            self.errors["name"] = f"That is not the {kind}'s name, {name}; nothing was {outcome}"
        return not self.errors

    def number(self, name: str, least: int, most: int = _LARGEST_NUMBER) -> int:
        value = self.raw(name).strip()
        if re.fullmatch(r"[0-9]{1,7}", value) and least <= int(value) <= most:
            return int(value)
        self.errors[name] = f"Enter a whole number from {least} to {most:,}"
        return least

    def optional_number(self, name: str, least: int, most: int = _LARGEST_NUMBER) -> int | None:
        return self.number(name, least, most) if self.raw(name).strip() else None

    def flag(self, name: str) -> bool:
        return bool(self.raw(name))

    def checked(self, prefix: str) -> list[str]:
        """Of the boxes named PREFIX-VALUE, the values."""
        return [name.removeprefix(f"{prefix}-") for name in self.values if name.startswith(f"{prefix}-")]

    def lines(self, name: str) -> list[str]:
        return [line.strip() for line in self.raw(name).split("\n") if line.strip()]

    def labels(self, name: str) -> dict[str, str]:
        found: dict[str, str] = {}
        mistakes = []
        for number, line in enumerate(self.raw(name).split("\n"), 1):
            for key, value in pairs.read(line):
                if key in found:
                    mistakes.append(f"Line {number} repeats the key {key}")
                elif key and value is not None and _is_text(key) and _is_label(value):
                    found[key] = value
                else:
                    mistakes.append(f"Line {number} is not of the form key=value")
        if len(found) > limits.LABELS:
            mistakes.append(f"Give at most {limits.LABELS} labels")
        if mistakes:
            self.errors[name] = ". ".join(mistakes[:_MOST_LINES_NAMED])
        return found

    def taints(self, name: str) -> tuple[Taint, ...]:
        items = [item.strip() for line in self.lines(name) for item in line.split(",") if item.strip()]
        found = {item: re.fullmatch(r"([^=:]+)(?:=([^:]*))?:(\w+)", item) for item in items}
        if wrong := [repr(item) for item, match in found.items() if not match]:
            self.errors[name] = f"Not of the form key=value:Effect: {', '.join(wrong[:_MOST_LINES_NAMED])}"
        elif len(found) > limits.LABELS:
            self.errors[name] = f"Give at most {limits.LABELS} taints"
        return tuple(Taint(match[1], match[3], match[2] or None) for match in found.values() if match)

    def files(self, name: str, most: int) -> dict[str, bytes]:
        """As upload.js writes them: a line for each, with its content in base64, a space and its path."""
        lines = self.raw(name).split("\n", most) if self.raw(name) else []
        try:
            if len(lines) <= most:
                parts = (line.split(" ", 1) for line in lines)
                return {path: base64.b64decode(text, validate=True) for text, path in parts}
            self.errors[name] = f"The upload holds more than the limit of {most:,} files"
        except ValueError:
            self.errors[name] = "The upload cannot be read; choose it again"
        return {}

    def digest(self, *names: str) -> str:
        """Ties a plan to the fields that it was made from, so that what is carried out is what was shown."""
        return hashlib.sha256(json.dumps([self.raw(name) for name in names]).encode()).hexdigest()

    @contextmanager
    def catching(self, **patterns: str) -> Iterator[None]:
        """Puts a refusal beside the first field whose pattern is found in its message."""
        try:
            yield
        except UnauthenticatedError:
            raise
        except MoorageError as error:
            name = next((name for name, pattern in patterns.items() if re.search(pattern, str(error))), WHOLE)
            self.errors[name], self.refusal = str(error), error

    def submit(
        self,
        read: Callable[["Form"], Spec],
        act: Callable[[Spec], str],
        check: Callable[[Spec], object],
        fields: Mapping[str, Field],
    ) -> str | None:
        """What `act` returns; or None, with every mistake found.

        A service names only the first mistake. So `check`, which changes nothing, is asked again with a stand-in for
        each field that is wrong, until it finds nothing new.
        """
        patterns, spec = {name: field.pattern for name, field in fields.items() if field.pattern}, read(self)
        stand_ins = {name: field.stand_in for name, field in fields.items() if field.stand_in is not None}
        if not self.errors:
            with self.catching(**patterns):
                return act(spec)
        while self.errors.keys() <= stand_ins.keys():
            trial = Form(self.values | {name: stand_ins[name] for name in self.errors})
            with trial.catching(**patterns):
                check(read(trial))
            if trial.errors.keys() <= self.errors.keys():
                break
            self.errors = trial.errors | self.errors
        return None


def _is_text(value: str) -> bool:
    return len(value) <= _LONGEST_TEXT and not re.search(r"[\x00-\x1f\x7f]", value)


def _is_label(value: str) -> bool:
    return len(value) <= _LONGEST_LABEL and not re.search(r"[\x00\ud800-\udfff]", value)
