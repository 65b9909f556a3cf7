"""Rewrites the table in the settings page that it is given. `make docs` runs it, and a test holds the page to it."""

import json
import re
import sys
from pathlib import Path

from moorage.config.settings import Settings

_HEAD = "| Key | Default | Meaning |\n|---|---|---|\n"


def rewritten(page: str) -> str:
    own = list(Settings.__annotations__)
    rows = []
    for name in sorted(Settings.model_fields, key=lambda item: own.index(item) if item in own else len(own)):
        field = Settings.model_fields[name]
        assert field.description, f"the setting {name} has no description"
        default = "" if field.default_factory or field.default is None else json.dumps(field.default).strip('"')
        rows.append(f"| `{name}` | {default and f'`{default}` '}| {field.description} |\n")
    return re.sub(re.escape(_HEAD) + r"(\|.*\n)*", lambda _: _HEAD + "".join(rows), page, count=1)


if __name__ == "__main__":
    path = Path(sys.argv[1])
    path.write_text(rewritten(path.read_text()))
