"""Retries a call to a node, while the user sees what it is for."""

from collections.abc import Callable
from dataclasses import replace
from typing import TypeVar

from moorage.model.errors import MoorageError
from moorage.util.retry import Backoff

Result = TypeVar("Result")
Progress = Callable[[str, int, int], None]
POLL = Backoff(first=0.05, longest=0.2)


class NotReadyError(Exception):
    """A program on a node refused, or did not answer. It may in a moment."""


def keep_trying(step: str, attempt: Callable[[], Result], progress: Progress, seconds: float = 120) -> Result:
    def reported() -> Result:
        progress(step, 0, 0)
        return attempt()

    try:
        return replace(POLL, seconds=seconds).call(reported, on=NotReadyError)
    except NotReadyError as error:
        raise MoorageError(f"Gave up after {seconds:.0f} s at the step: {step} ({error})") from None


def wait_until(check: Callable[[], object], backoff: Backoff) -> bool:
    """Whether `check` passed within the backoff's limits."""

    def attempt() -> bool:
        if check():
            return True
        raise NotReadyError

    try:
        return backoff.call(attempt, on=NotReadyError)
    except NotReadyError:
        return False
