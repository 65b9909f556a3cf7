"""Explains what pydantic found wrong with a request."""

from collections.abc import Iterable, Mapping
from itertools import islice
from typing import Any

_KINDS = {"body": "field", "query": "query parameter", "path": "path's part", "header": "header"}


def explain(problems: Iterable[Mapping[str, Any]]) -> str:
    return "; ".join(map(_explain, islice(problems, 5)))


def _explain(problem: Mapping[str, Any]) -> str:
    place, *path = problem["loc"]
    kind, name = _KINDS[place], ".".join(map(str, path))
    if problem["type"] == "json_invalid":
        return f"The body is not valid JSON: {problem['ctx']['error']} at character {name}"
    if not path and problem["type"] in ("list_type", "too_long"):
        return 'The body must be a JSON patch: a list of up to 1000 steps like {"op": ..., "path": ..., "value": ...}'
    if not path:
        return "The request needs a body" if problem["type"] == "missing" else "The body must be a JSON object"
    if problem["type"] == "extra_forbidden":
        return f"The {kind} {name!r} is unknown or read-only"
    if problem["type"] == "missing":
        return f"The {kind} {name} is required"
    complaint = problem["msg"].removeprefix("Value error, ")
    return f"The {kind} {name} is not valid: {complaint[0].lower()}{complaint[1:]}"
