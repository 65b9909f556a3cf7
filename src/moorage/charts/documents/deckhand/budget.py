"""Substitutions can multiply a value as aliases can, so all that rendering copies, searches or makes is counted."""

import time
from typing import Any

from moorage.charts.documents.reader import MOST_DEPTH, MOST_EXPANDED_BYTES, MOST_NODES, Items, Map, entries

MOST_VALUES = 4 * MOST_NODES
MOST_CHARACTERS = 2 * MOST_EXPANDED_BYTES
PATTERN_SECONDS = 5


class OverBudgetError(Exception):
    """Unlike a fault of one document, it ends the rendering."""


class Budget:
    def __init__(self) -> None:
        self._values = self._characters = 0
        self._pattern_seconds = 0.0

    def spend(self, values: int, characters: int = 0) -> None:
        self._values += values
        self._characters += characters
        if self._values > MOST_VALUES or self._characters > MOST_CHARACTERS:
            raise OverBudgetError(
                f"rendering passes the limit of {MOST_VALUES:,} values or {MOST_CHARACTERS >> 20} MiB"
            )

    def measure(self, value: Any, level: int = 0) -> None:
        """Counts what is shared each time that it turns up, as a reader of the result would meet it."""
        if level > MOST_DEPTH:
            raise OverBudgetError(f"rendering nests this deeper than the limit of {MOST_DEPTH} levels")
        if isinstance(value, dict | list):
            self.spend(len(value), sum(map(len, value)) if isinstance(value, dict) else 0)
            for inner in value.values() if isinstance(value, dict) else value:
                if isinstance(inner, str):
                    self._characters += len(inner)
                else:
                    self.measure(inner, level + 1)
        self.spend(0, len(value) if isinstance(value, str) else 0)

    def copy(self, value: Any) -> Any:
        """It shares nothing with `value`, but what an alias shares inside it stays shared."""
        self.measure(value)
        return _copy(value, {})

    def matches(self, pattern: str, text: str) -> list[Any]:
        import regex  # It has a time limit, which `re` lacks. An unchanged apply would feel the import.

        started = time.thread_time()
        try:
            found = []
            limit = max(0.001, PATTERN_SECONDS - self._pattern_seconds)
            self.spend(1, len(text) // 16)
            for match in regex.finditer(pattern, text, concurrent=True, timeout=limit):
                self.spend(1)
                found.append(match)
        except TimeoutError:
            raise OverBudgetError(f"the patterns take longer than the limit of {PATTERN_SECONDS} s") from None
        finally:
            self._pattern_seconds += time.thread_time() - started
        return found


def _copy(value: Any, made: dict[int, Any]) -> Any:
    if not isinstance(value, Map | Items):
        return value
    if id(value) not in made:
        made[id(value)] = value.copy()
        for key, inner in entries(value):
            if not isinstance(inner, str):
                made[id(value)][key] = _copy(inner, made)
    return made[id(value)]
