"""Changes single objects in the text of a Helm manifest.

Run as a program, it is Helm's post-renderer. Its argument is a JSON file with a list of `Kept`.
"""

import json
import re
import sys
from collections.abc import Callable, Iterable
from copy import deepcopy
from pathlib import Path
from typing import Any, NamedTuple

from moorage.kube import fields, objects


class Kept(NamedTuple):
    """A field of a chart's object to which a controller has given another value."""

    ref: tuple[str, str, str]
    """As the chart names the object."""
    path: fields.Path
    charts: Any
    theirs: Any


def edited(text: str, edit: Callable[[dict[str, Any]], dict[str, Any] | None]) -> str:
    """`edit` gets a copy of each object, and returns None to drop it. A document that stays the same keeps its text."""

    def document(part: str) -> str:
        before = [item for item in objects.parse(part) if "kind" in item and isinstance(item.get("metadata"), dict)]
        after = [changed for item in before if (changed := edit(deepcopy(item))) is not None]
        source = "".join(re.findall(r"(?m)^# Source: .*\n", part)[:1])
        return part if after == before else "".join(f"---\n{source}{objects.as_json(item)}\n" for item in after)

    return "".join(map(document, re.split(r"(?m)^(?=---\s)", text)))


def keeping(text: str, kept: Iterable[Kept]) -> str:
    """A field that the chart itself has changed gets the chart's new value."""
    wanted = list(kept)

    def edit(item: dict[str, Any]) -> dict[str, Any]:
        for field in wanted:
            if tuple(field.ref) == objects.ref(item) and fields.read(item, field.path) == field.charts:
                fields.write(item, field.path, field.theirs)
        return item

    return edited(text, edit)


if __name__ == "__main__":
    given = (Kept(*item) for item in json.loads(Path(sys.argv[1]).read_bytes()))
    sys.stdout.buffer.write(keeping(sys.stdin.buffer.read().decode(), given).encode())
