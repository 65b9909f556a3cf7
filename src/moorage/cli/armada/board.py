"""Shows each release's progress: live rows on a terminal, and plain lines elsewhere."""

import sys
import time
from typing import TYPE_CHECKING, Self

from moorage.charts.manifest import ReleaseId
from moorage.charts.workspace import Note
from moorage.cli.output import say

if TYPE_CHECKING:
    from rich.console import RenderableType
    from rich.live import Live

_MARKS = {"done": ("✓", "green"), "failed": ("✗", "red"), "warning": ("!", "yellow")}
_MOST_ROWS = 20


class Board:
    def __init__(self) -> None:
        self._started = time.monotonic()
        self._working: dict[ReleaseId | None, Note] = {}
        self._live: Live | None = None

    def __enter__(self) -> Self:
        if sys.stderr.isatty():  # Rich takes a tenth of an apply that changes nothing.
            from rich.console import Console
            from rich.live import Live

            console = Console(stderr=True, highlight=False)
            if console.is_interactive:
                self._live = Live(console=console, transient=True, refresh_per_second=8, get_renderable=self._rows)
                self._live.start()
        return self

    def __exit__(self, *_: object) -> None:
        if self._live:
            self._live.stop()

    def show(self, note: Note) -> None:
        clock = f"{time.monotonic() - self._started:5.1f}s"
        if self._live is None:
            say(f"{clock} {note}")
            return
        from rich.text import Text

        # A new dict each time, since Rich reads it from a thread of its own.
        others = {key: item for key, item in self._working.items() if key is not None}
        if note.level == "working":
            self._working = others | {note.release: note}
        else:
            self._working = {
                key: item for key, item in others.items() if key != note.release or note.level == "warning"
            }
            self._live.console.print(Text.assemble(_MARKS[note.level], " ", (clock, "dim"), " ", str(note)))

    def _rows(self) -> "RenderableType":
        from rich.spinner import Spinner
        from rich.table import Table
        from rich.text import Text

        spinner = Spinner("dots", style="cyan")
        spinner.start_time = self._started
        rows, notes = Table.grid(padding=(0, 1)), list(self._working.values())
        for note in notes[:_MOST_ROWS]:
            rows.add_row(spinner.render(time.monotonic()), Text(str(note)))
        if len(notes) > _MOST_ROWS:
            rows.add_row("", f"and {len(notes) - _MOST_ROWS} more")
        return rows
