"""Retries a call to a node, while the user sees what it is for."""

from collections.abc import Callable, Iterable
from typing import Protocol, TypeVar

from moorage.model.errors import MoorageError
from moorage.util.retry import Backoff

Result = TypeVar("Result")
Progress = Callable[[str, int, int], None]


class NotReadyError(Exception):
    """A program on a node refused, or did not answer. It may in a moment."""


class _Named(Protocol):
    @property
    def name(self) -> str: ...


Master = TypeVar("Master", bound=_Named)


def first_answer(masters: Iterable[Master], call: Callable[[Master], Result]) -> Result:
    refusals = []
    for master in masters:
        try:
            return call(master)
        except NotReadyError as error:
            refusals.append(f"{master.name}: {error}")
    raise NotReadyError("; ".join(refusals) or "there is no master to ask")


def keep_trying(step: str, attempt: Callable[[], Result], progress: Progress, seconds: float = 120) -> Result:
    def reported() -> Result:
        progress(step, 0, 0)
        return attempt()

    try:
        return Backoff(first=0.05, longest=0.2, seconds=seconds).call(reported, on=NotReadyError)
    except NotReadyError as error:
        raise MoorageError(f"Gave up after {seconds:.0f} s at the step: {step} ({error})") from None
