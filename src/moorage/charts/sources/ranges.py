"""Chooses a chart's version as Helm does: exactly, or by a range such as ^1.2, 1.x or ">=1.2 <2 || 3". Pure."""

import re
from collections.abc import Iterable

from moorage.model.errors import InvalidError

_PART = r"([0-9]{1,18}|[xX*])"
_VERSION = rf"v?{_PART}(?:\.{_PART})?(?:\.{_PART})?(?:-([0-9A-Za-z.-]+))?(?:\+[0-9A-Za-z.-]+)?"
_BOUND = re.compile(rf"[\s,]*(!=|>=|=>|<=|=<|~>|[=<>~^]?)\s*{_VERSION}(?=[\s,]|$)[\s,]*")
_Rank = tuple[list[int], bool, list[tuple[bool, int, str]]]


def choose(versions: Iterable[str], wanted: str | None) -> str | None:
    """The highest that fits. A pre-release fits only a range that names one."""
    known = list(versions)
    if wanted in known:
        return wanted
    alternatives = [_bounds(text) for text in (wanted or "*").split("||")]
    ranks = {text: _rank(*match.groups()) for text in known if (match := re.fullmatch(_VERSION, text))}
    fitting = (text for text, rank in ranks.items() if any(_fits(rank, bounds) for bounds in alternatives))
    return max(fitting, key=ranks.__getitem__, default=None)


def required(versions: list[str], wanted: str | None, where: str) -> str:
    if found := choose(versions, wanted):
        return found
    known = ", ".join(versions[:5]) or "none"
    raise InvalidError(f"{where} has no version {wanted or 'that is not a pre-release'} of the chart; it has {known}")


def _bounds(text: str) -> list[re.Match[str]]:
    plain = re.sub(r"(\S+) - (\S+)", r">=\1 <=\2", " ".join(text.split())[:500])
    found = list(_BOUND.finditer(plain))
    if not found or "".join(match[0] for match in found) != plain:
        raise InvalidError(f"{text[:80]!r} is neither a version nor a range, such as 1.2.3 or ^1.2")
    return found


def _rank(*parts: str | None) -> _Rank:
    *numbers, early = parts
    words = [(not word.isdigit(), int(word[:18]) if word.isdigit() else 0, word) for word in (early or "").split(".")]
    return [int(part) if part and part.isdigit() else 0 for part in numbers], not early, words


def _fits(rank: _Rank, bounds: list[re.Match[str]]) -> bool:
    return (rank[1] or any(match[5] for match in bounds)) and all(_holds(rank, match) for match in bounds)


def _holds(rank: _Rank, match: re.Match[str]) -> bool:
    operator, *parts, early = match.groups()
    given = next((index for index, part in enumerate(parts) if not (part and part.isdigit())), 3)
    least = _rank(*parts[:given], *[None] * (3 - given), early)
    if operator in ("~", "~>", "^"):
        first = next((index for index, number in enumerate(least[0]) if number), 3)
        fixed = min(given, first + 1 if operator == "^" else 2)
        return rank >= least and rank[0][:fixed] == least[0][:fixed]
    is_equal = rank == least if given == 3 else rank >= least and rank[0][:given] == least[0][:given]
    if operator in ("", "=", "!="):
        return is_equal != (operator == "!=")
    return "=" in operator if is_equal else (rank > least) == (">" in operator)
