"""A terminal's view of long work: a row with a spinner for each thing in hand, below a line for each that has ended."""

import time

from rich.console import Console
from rich.filesize import decimal
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.spinner import Spinner
from rich.table import Table
from rich.text import Text

from moorage.cli.output import printable

_MARKS = {"done": ("✓", "green"), "failed": ("✗", "red"), "warning": ("!", "yellow")}
_MOST_ROWS = 20


class LiveRows(Live):
    def __init__(self) -> None:
        self.rows: dict[object, tuple[str, int, int]] = {}
        """By subject: what is being done, and for a download the bytes done and their total."""
        self._dots = Spinner("dots", style="cyan")
        super().__init__(console=Console(stderr=True, highlight=False), transient=True, refresh_per_second=8)

    def leave(self, level: str, clock: str, message: str) -> None:
        self.console.print(Text.assemble(_MARKS[level], " ", (clock, "dim"), " ", printable(message)))

    def get_renderable(self) -> Table:
        table, rows = Table.grid(padding=(0, 1)), list(self.rows.values())  # Rich calls this from its own thread.
        for doing, done, total in rows[:_MOST_ROWS]:
            bar = (ProgressBar(total, done, width=30), f"{decimal(done)} of {decimal(total)}") if total else ()
            table.add_row(self._dots.render(time.monotonic()), Text(printable(doing)), *bar)
        if len(rows) > _MOST_ROWS:
            table.add_row("", f"and {len(rows) - _MOST_ROWS} more")
        return table
