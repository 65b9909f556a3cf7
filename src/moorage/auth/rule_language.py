"""Reads the rule language of oslo.policy.

That library denies everything for a rule that it cannot read. Here such a rule is an error at start.
"""

import ast
import re
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

_PLACEHOLDER = re.compile(r"%\(([^)]*)\)s")


class Inputs(NamedTuple):
    credentials: Mapping[str, Any]
    target: Mapping[str, Any]
    rules: Mapping[str, "Rule"]


Check = Callable[[Inputs], bool]


class Rule(NamedTuple):
    check: Check
    refers_to: frozenset[str]


def parse(text: str) -> Rule:
    """Raises ValueError. `not` binds tightest, then `and`, then `or`."""
    tokens: list[str] = []
    for token in text.split():
        core = token.lstrip("(")
        bare = core.rstrip(")")
        tokens += ["("] * (len(token) - len(core)) + [bare] * bool(bare) + [")"] * (len(core) - len(bare))
    names = frozenset(token.removeprefix("rule:") for token in tokens if token.startswith("rule:"))
    if not text:
        return Rule(lambda _: True, names)
    try:
        check = _or_expression(tokens)
    except RecursionError:
        raise ValueError("it is nested too deeply") from None
    if tokens:
        raise ValueError(f"{tokens[0]!r} is out of place")
    return Rule(check, names)


def _or_expression(tokens: list[str]) -> Check:
    checks = _joined(tokens, "or", _and_expression)
    return checks[0] if len(checks) == 1 else lambda inputs: any(check(inputs) for check in checks)


def _and_expression(tokens: list[str]) -> Check:
    checks = _joined(tokens, "and", _operand)
    return checks[0] if len(checks) == 1 else lambda inputs: all(check(inputs) for check in checks)


def _joined(tokens: list[str], operator: str, read: Callable[[list[str]], Check]) -> list[Check]:
    checks = [read(tokens)]
    while tokens and tokens[0].lower() == operator:
        tokens.pop(0)
        checks.append(read(tokens))
    return checks


def _operand(tokens: list[str]) -> Check:
    if not tokens:
        raise ValueError("it ends too early")
    token = tokens.pop(0)
    if token.lower() == "not":
        inner = _operand(tokens)
        return lambda inputs: not inner(inputs)
    if token == "(":
        inner = _or_expression(tokens)
        if not tokens or tokens.pop(0) != ")":
            raise ValueError("a bracket is not closed")
        return inner
    if token in ("@", "!"):
        return lambda _: token == "@"
    kind, colon, wanted = token.partition(":")
    if not (kind and colon):
        raise ValueError(f"{token!r} is not of the form KIND:VALUE")
    if kind in ("http", "https"):
        raise ValueError("checks that call a URL are not supported")
    if kind == "rule":
        return lambda inputs: inputs.rules[wanted].check(inputs)
    return _comparison(kind, wanted)


def _comparison(kind: str, pattern: str) -> Check:
    try:
        constant = str(ast.literal_eval(kind))
    except (ValueError, SyntaxError):
        constant = None

    def check(inputs: Inputs) -> bool:
        try:
            wanted = _PLACEHOLDER.sub(lambda match: str(inputs.target[match[1]]), pattern)
            if kind == "role":
                return wanted.lower() in inputs.credentials["roles"]
            actual = inputs.credentials[kind] if constant is None else constant
        except KeyError:
            return False
        return wanted in actual if isinstance(actual, frozenset) else wanted == str(actual)

    return check
