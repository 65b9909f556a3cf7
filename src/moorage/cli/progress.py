"""Shows long work: a live line with a spinner or a bar on a terminal, and plain lines elsewhere."""

import time
from collections.abc import Callable
from typing import ParamSpec, Self, TypeVar

from rich.filesize import decimal

from moorage.cli.live_rows import LiveRows
from moorage.cli.output import say, warn
from moorage.client import Operation

_NOTABLE_SECONDS = 1.5
Given = ParamSpec("Given")
Result = TypeVar("Result")


class Progress:
    def __init__(self) -> None:
        live = LiveRows()
        self._live = live if live.console.is_interactive else None
        self._started = time.monotonic()
        self._current: str | None = None
        self._quarters = 0
        self._waiting_since: tuple[str, float] | None = None
        self._waits_shown: set[str] = set()
        self._events_shown: dict[str, int] = {}

    def __enter__(self) -> Self:
        if self._live:
            self._live.start()
        return self

    def __exit__(self, failure: type[BaseException] | None, *_: object) -> None:
        if self._live:
            self._settle(failed=failure is not None)
            self._live.stop()
        if failure is KeyboardInterrupt and self._events_shown:
            say(f"The work goes on; follow it with: moorage operation wait {list(self._events_shown)[-1]}")

    def follow(self, operation: Operation) -> None:
        # A failure's last event is its reason, which the error message gives.
        events = operation.events[:-1] if operation.state in ("failed", "cancelled") else operation.events
        for event in events[self._events_shown.get(operation.id, 0) :]:
            if event.message.startswith("Warning: "):
                warn(event.message.removeprefix("Warning: "))
            elif not event.message.startswith("Waiting for "):
                self.show(event.message)
        if events and not operation.finished_at and events[-1].message.startswith("Waiting for "):
            self._show_wait(events[-1].message)
        self._events_shown[operation.id] = len(events)
        if operation.bytes_total and operation.reason:
            self.show(operation.reason, operation.bytes_done or 0, operation.bytes_total)

    def show(self, doing: str, done: int = 0, total: int = 0) -> None:
        is_new = doing != self._current
        self._waiting_since = None
        if is_new:
            self._settle(failed=False)
            self._current, self._quarters = doing, 0
        if self._live:
            self._live.rows[None] = (doing, done, total)
        elif is_new:
            say(f"{self._clock()} {doing}")
        elif total and 4 > 4 * done // total > self._quarters:
            self._quarters = 4 * done // total
            say(f"{self._clock()}   {decimal(done)} of {decimal(total)}")

    def _show_wait(self, message: str) -> None:
        """Most waits pass in a moment, and their details change often. A log gets only those that last, each once."""
        subject = message.partition(" (")[0]
        if self._waiting_since is None or self._waiting_since[0] != subject:
            self._waiting_since = subject, time.monotonic()
        if self._live:
            self._live.rows[None] = (message, 0, 0)
        elif time.monotonic() - self._waiting_since[1] > _NOTABLE_SECONDS and subject not in self._waits_shown:
            self._waits_shown.add(subject)
            say(f"{self._clock()} {message}")

    def _settle(self, *, failed: bool) -> None:
        """Leave the step that has ended on the screen."""
        if self._live and self._current:
            self._live.leave("failed" if failed else "done", self._clock(), self._current)

    def _clock(self) -> str:
        return f"{time.monotonic() - self._started:5.1f}s"


def with_progress(call: Callable[Given, Result]) -> Callable[Given, Result]:
    """Makes one of the client's calls show its operation's progress."""

    def follow(*arguments: Given.args, **keywords: Given.kwargs) -> Result:
        with Progress() as progress:
            keywords["on_progress"] = progress.follow
            return call(*arguments, **keywords)

    return follow
