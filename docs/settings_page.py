"""Rewrites the table in the settings page that it is given. `make docs` runs it, and a test holds the page to it."""

import json
import re
import sys
from importlib.metadata import distribution
from pathlib import Path
from typing import Any

from moorage.config.settings import DRIVERS_GROUP, Settings, driver_fields

_HEAD = "| Key | Default | Meaning |\n|---|---|---|\n"


def all_fields() -> dict[str, Any]:
    """Moorage's settings, and those of the drivers that come with it."""
    built_in = distribution("moorage").entry_points.select(group=DRIVERS_GROUP)
    return Settings.model_fields | driver_fields(built_in)


def rewritten(page: str) -> str:
    rows = []
    for name, field in all_fields().items():
        assert field.description, f"the setting {name} has no description"
        default = "" if field.default_factory or field.default is None else json.dumps(field.default).strip('"')
        rows.append(f"| `{name}` | {default and f'`{default}` '}| {field.description} |\n")
    return re.sub(re.escape(_HEAD) + r"(\|.*\n)*", lambda _: _HEAD + "".join(rows), page, count=1)


if __name__ == "__main__":
    path = Path(sys.argv[1])
    path.write_text(rewritten(path.read_text()))
