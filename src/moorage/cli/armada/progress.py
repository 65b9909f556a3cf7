"""Shows each release's progress: live rows on a terminal, and plain lines elsewhere."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from moorage.charts.workspace import Note
from moorage.cli.output import say


@contextmanager
def showing() -> Iterator[Callable[[Note], None]]:
    started = time.monotonic()
    if sys.stderr.isatty():
        from moorage.cli.armada.live_rows import LiveRows  # Rich takes a tenth of an unchanged apply.

        rows = LiveRows(started)
        if rows.live.console.is_interactive:
            with rows.live:
                yield rows.show
            return
    yield lambda note: say(f"{time.monotonic() - started:5.1f}s {note}")
