"""Labels as text: `key=value`, one to a line or with commas between. Double quotes keep any value whole."""

import json
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress

_BEFORE_A_KEY = re.compile(r",(?= *[\w./-]+ *=)")


def read(line: str) -> Iterator[tuple[str, str | None]]:
    """A value is None where there is no `=`."""
    value = line.partition("=")[2].strip()
    # A value such as --feature-gates=A=true,B=true has pairs of its own.
    is_whole = value.startswith('"') or "=" in value.partition(",")[0]
    for part in [line] if is_whole else _BEFORE_A_KEY.split(line):
        key, equals, value = (piece.strip() for piece in part.partition("="))
        if key or equals:
            yield key, _unquoted(value) if equals else None


def write(labels: Mapping[str, str]) -> str:
    def line(key: str, value: str) -> str:
        is_plain = value.isprintable() and list(read(f"{key}={value}")) == [(key, value)]
        return f"{key}={value if is_plain else json.dumps(value)}"

    return "\n".join(line(key, value) for key, value in sorted(labels.items()))


def _unquoted(value: str) -> str:
    with suppress(ValueError):
        return str(json.loads(value)) if value.startswith('"') else value
    return value
