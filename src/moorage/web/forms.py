"""What was typed, and what is wrong with it, field by field."""

import hashlib
import json
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager

from moorage.model.errors import MoorageError, UnauthenticatedError

WHOLE = ""
"""The key of an error that no one field caused."""
_LONGEST_TEXT, _LONGEST_LABEL, _LARGEST_NUMBER = 255, 65536, 1_000_000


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

    def number(self, name: str, least: int, most: int = _LARGEST_NUMBER) -> int:
        value = self.raw(name).strip()
        if re.fullmatch(r"[0-9]{1,7}", value) and least <= int(value) <= most:
            return int(value)
        self.errors[name] = f"Enter a whole number from {least} to {most:,}"
        return least

    def flag(self, name: str) -> bool:
        return bool(self.raw(name))

    def labels(self, name: str) -> dict[str, str]:
        found: dict[str, str] = {}
        for number, line in enumerate(self.raw(name).split("\n"), 1):
            key, equals, value = (part.strip() for part in line.partition("="))
            if key in found:
                self.errors.setdefault(name, f"Line {number} repeats the key {key}")
            elif key and equals and _is_text(key) and len(value) <= _LONGEST_LABEL and "\0" not in value:
                found[key] = value
            elif line.strip():
                self.errors.setdefault(name, f"Line {number} is not of the form key=value")
        return found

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


def _is_text(value: str) -> bool:
    return len(value) <= _LONGEST_TEXT and not re.search(r"[\x00-\x1f\x7f]", value)
