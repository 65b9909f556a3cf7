"""Keeps secrets out of plans, errors and logs."""

import base64
from collections.abc import Collection, Iterable, Iterator
from typing import Any

# Where a text is only likely to be secret, a shorter one could not be told from any other word.
SHORTEST_GUESSED = 8


class Secrets:
    """The texts that have been substituted from secret documents."""

    def __init__(self) -> None:
        self._whole: set[str] = set()
        self._embedded: set[str] = set()

    def add(self, value: Any) -> None:
        shortest = SHORTEST_GUESSED if isinstance(value, dict | list) else 1
        self._whole.update(text for text in _texts(value) if len(text) >= shortest)

    def add_embedded(self, value: Any) -> None:
        """For a value that is put inside a longer text."""
        self._embedded.update(self._whole.intersection(_texts(value)))

    def within(self, value: Any) -> frozenset[str]:
        texts = set(_texts(value) if self._whole else ())
        joined = "\0".join(texts)
        return frozenset(texts & self._whole).union(secret for secret in self._embedded if secret in joined)


def _texts(value: Any) -> Iterator[str]:
    if isinstance(value, dict | list):
        for inner in value.values() if isinstance(value, dict) else value:
            yield from _texts(inner)
    else:
        yield str(value)


def forms(secrets: Iterable[str]) -> list[str]:
    """As a chart may write them: in base64, or indented line by line. The longest come first."""
    found = set()
    for secret in secrets:
        found |= {secret, secret.strip(), base64.b64encode(secret.encode(errors="replace")).decode()}
        found |= {line.strip() for line in secret.splitlines() if len(line.strip()) >= SHORTEST_GUESSED}
    return sorted(filter(None, found), key=len, reverse=True)


def masked(value: Any, texts: list[str]) -> Any:
    if isinstance(value, dict):
        return {key: masked(inner, texts) for key, inner in value.items()}
    if isinstance(value, list):
        return [masked(inner, texts) for inner in value]
    if not isinstance(value, str):
        return "(masked)" if type(value) is int and str(value) in texts else value
    for text in texts:
        value = value.replace(text, "\0")
    return value.replace("\0", "(masked)")


def earlier(secrets: Collection[str], values: Any, old_values: Any) -> Iterator[str]:
    """What an earlier revision had in the places where the secrets are now."""
    if isinstance(values, dict) and isinstance(old_values, dict):
        for key in values.keys() & old_values.keys():
            yield from earlier(secrets, values[key], old_values[key])
    elif isinstance(values, list) and isinstance(old_values, list):
        for pair in zip(values, old_values, strict=False):
            yield from earlier(secrets, *pair)
    elif values != old_values and isinstance(old_values, str | int):
        for before, secret, after in map(str(values).partition, filter(None, secrets)):
            if secret:
                yield str(old_values).removeprefix(before).removesuffix(after)
