"""A node's programs as JSON, for a supervisor other than systemd. Running nodes read it, so it is a stored format."""

from collections.abc import Mapping
from dataclasses import asdict
from typing import Any

from moorage.nodes.description import Description


def as_json(node: Description, env: Mapping[str, str]) -> list[dict[str, Any]]:
    """`env` is what every program gets."""
    shared = {**env, "PATH": f"{node.programs_folder}:{env['PATH']}"}
    return [asdict(process) | {"env": {**shared, **process.env}} for process in node.processes]
