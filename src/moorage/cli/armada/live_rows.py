"""A terminal's view of an apply: a row with a spinner for each release that is being worked on."""

import time

from rich.console import Console
from rich.live import Live
from rich.spinner import Spinner
from rich.table import Table
from rich.text import Text

from moorage.charts.manifest import ReleaseId
from moorage.charts.workspace import Note

_MARKS = {"done": ("✓", "green"), "failed": ("✗", "red"), "warning": ("!", "yellow")}
_MOST_ROWS = 20


class LiveRows:
    def __init__(self, started: float) -> None:
        self._started, self._spinner = started, Spinner("dots", style="cyan")
        self._working: dict[ReleaseId | None, Note] = {}
        console = Console(stderr=True, highlight=False)
        self.live = Live(console=console, transient=True, refresh_per_second=8, get_renderable=self._rows)

    def show(self, note: Note) -> None:
        # A new dict each time, since Rich reads it from a thread of its own.
        working = dict(self._working)
        working.pop(None, None)
        if note.level == "working":
            working[note.release] = note
        else:
            if note.level != "warning":
                working.pop(note.release, None)
            clock = f"{time.monotonic() - self._started:5.1f}s"
            self.live.console.print(Text.assemble(_MARKS[note.level], " ", (clock, "dim"), " ", str(note)))
        self._working = working

    def _rows(self) -> Table:
        rows, notes = Table.grid(padding=(0, 1)), list(self._working.values())
        for note in notes[:_MOST_ROWS]:
            rows.add_row(self._spinner.render(time.monotonic()), Text(str(note)))
        if len(notes) > _MOST_ROWS:
            rows.add_row("", f"and {len(notes) - _MOST_ROWS} more")
        return rows
