"""Magnum's patches cannot carry a map or a list, so clients send them as text, each in its own way."""

import ast
import json
import re
import warnings
from contextlib import suppress

_QUOTED_PAIR = re.compile(r"'([^']+)':'(.*)'", re.DOTALL)
_LONGEST = 256 * 1024


def structure(text: str) -> object:
    """Raises ValueError."""
    text = text.strip()
    if len(text) > _LONGEST:
        raise ValueError("it is too long")
    if not text.startswith(("{", "[")):
        return _pairs(text)
    with suppress(ValueError, RecursionError):
        return json.loads(text)
    # Terraform escapes nothing, so a backslash or a quote in its values is just that.
    if (unescaped := _terraform_map(text)) is not None:
        return unescaped
    try:
        with warnings.catch_warnings(action="ignore"):
            return ast.literal_eval(text)
    except (ValueError, SyntaxError, TypeError, MemoryError, RecursionError):
        raise ValueError("it is neither JSON, a Python literal, nor KEY=VALUE pairs") from None


def _pairs(text: str) -> dict[str, str]:
    """`a=1,b=2`. A comma that no key follows belongs to the value."""
    found = {}
    for item in re.split(r",(?=[^,=]+=)", text) if text else ():
        key, equals, value = item.partition("=")
        if not (key and equals):
            raise ValueError("it is neither JSON, a Python literal, nor KEY=VALUE pairs")
        found[key] = value
    return found


def _terraform_map(text: str) -> dict[str, str] | None:
    """`{'a':'b','c':'d'}`. Python's own form has a space after each colon."""
    matches = [_QUOTED_PAIR.fullmatch(item) for item in re.split(r"(?<='),(?='[^']+':')", text[1:-1])]
    if text[0] + text[-1] != "{}" or not all(matches) or re.search(r"', +'[^']+': ?'", text):
        return None
    return {match[1]: match[2] for match in matches if match}
