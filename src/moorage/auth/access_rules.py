"""The access rules of a Keystone application credential, which name the only calls that its tokens may make."""

import re
from collections.abc import Iterable, Mapping

_SERVICES = ("container-infra", "container-infrastructure", "container-infrastructure-management")
_WILDCARDS = re.compile(r"(\*\*|\*|\{[^{}]*\})")
_LONGEST_PATH = 1000

Rules = tuple[tuple[str, str], ...]
"""Each is a method and the pattern of a path."""


def for_moorage(rules: Iterable[Mapping[str, str]]) -> Rules:
    return tuple((rule["method"], rule["path"]) for rule in rules if rule["service"] in _SERVICES)


def allow(rules: Rules, method: str, path: str) -> bool:
    return len(path) <= _LONGEST_PATH and any(verb == method and matches(pattern, path) for verb, pattern in rules)


def matches(pattern: str, path: str) -> bool:
    """`*` and `{name}` stand for some text without a slash, and `**` for any text.

    Users write the patterns, and a regular expression made from one could take exponential time.
    """
    ends = {0}
    for index, part in enumerate(_WILDCARDS.split(pattern)):
        if not ends:
            return False
        if index % 2 == 0:
            ends = {end + len(part) for end in ends if path.startswith(part, end)}
        elif part == "**":
            ends = set(range(min(ends), len(path) + 1))
        else:
            starts, ends = ends, set()
            for at in range(min(starts), len(path)):
                if path[at] != "/" and (at in starts or at in ends):
                    ends.add(at + 1)
    return len(path) in ends
