"""Reads the rule language of oslo.policy.

That library denies everything for a rule that it cannot read. Here such a rule is an error at start.
"""

import ast
import re
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple


class Question(NamedTuple):
    credentials: Mapping[str, Any]
    target: Mapping[str, Any]
    rules: Mapping[str, "Rule"]


Check = Callable[[Question], bool]


class Rule(NamedTuple):
    check: Check
    refers_to: frozenset[str]


def parse(text: str) -> Rule:
    """Raises ValueError. `not` binds tightest, then `and`, then `or`."""
    words: list[str] = []
    for word in text.split():
        core = word.lstrip("(")
        bare = core.rstrip(")")
        words += ["("] * (len(word) - len(core)) + [bare] * bool(bare) + [")"] * (len(core) - len(bare))
    names = frozenset(word.removeprefix("rule:") for word in words if word.startswith("rule:"))
    if not text:
        return Rule(lambda _: True, names)
    try:
        check = _either(words)
    except RecursionError:
        raise ValueError("it is nested too deeply") from None
    if words:
        raise ValueError(f"{words[0]!r} is out of place")
    return Rule(check, names)


def _either(words: list[str]) -> Check:
    checks = _joined(words, "or", _both)
    return lambda question: any(check(question) for check in checks)


def _both(words: list[str]) -> Check:
    checks = _joined(words, "and", _single)
    return lambda question: all(check(question) for check in checks)


def _joined(words: list[str], joint: str, read: Callable[[list[str]], Check]) -> list[Check]:
    checks = [read(words)]
    while words and words[0].lower() == joint:
        words.pop(0)
        checks.append(read(words))
    return checks


def _single(words: list[str]) -> Check:
    if not words:
        raise ValueError("it ends too early")
    word = words.pop(0)
    if word.lower() == "not":
        inner = _single(words)
        return lambda question: not inner(question)
    if word == "(":
        inner = _either(words)
        if not words or words.pop(0) != ")":
            raise ValueError("a bracket is not closed")
        return inner
    if word in ("@", "!"):
        return lambda _: word == "@"
    kind, colon, wanted = word.partition(":")
    if not (kind and colon):
        raise ValueError(f"{word!r} is not of the form KIND:VALUE")
    if kind in ("http", "https"):
        raise ValueError("checks that call a URL are not supported")
    if kind == "rule":
        return lambda question: question.rules[wanted].check(question)
    return _comparison(kind, wanted)


def _comparison(kind: str, pattern: str) -> Check:
    try:
        constant = str(ast.literal_eval(kind))
    except (ValueError, SyntaxError):
        constant = None

    def check(question: Question) -> bool:
        try:
            wanted = re.sub(r"%\(([^)]*)\)s", lambda match: str(question.target[match[1]]), pattern)
            if kind == "role":
                return wanted.lower() in question.credentials["roles"]
            actual = question.credentials[kind] if constant is None else constant
        except KeyError:
            return False
        return wanted in actual if isinstance(actual, frozenset) else wanted == str(actual)

    return check
