"""Runs before runc on a node with a read-only mount, since runc would make it writable for a pod that asks so."""

import json
import os
import sys
from contextlib import suppress
from itertools import pairwise
from pathlib import Path


def keep_read_only(path: Path) -> None:
    """`path` is a container's config.json."""
    config = json.loads(path.read_bytes())
    for mount in (item for item in config.get("mounts", ()) if {"bind", "rbind"} & {*item.get("options", ())}):
        with suppress(OSError):
            if os.statvfs(mount["source"]).f_flag & os.ST_RDONLY:
                mount["options"] = [*(option for option in mount["options"] if option != "rw"), "ro"]
    path.write_text(json.dumps(config))


if __name__ == "__main__":
    keep_read_only(Path(dict(pairwise(sys.argv)).get("--bundle", "."), "config.json"))
