"""The one step of an apply. After a crash it starts again, and finds what it had done unchanged."""

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

from moorage.drivers.contract import Target
from moorage.model.errors import ConflictError, InvalidError, MoorageError
from moorage.operations.journal import Journal
from moorage.pki.sealing import Sealer

if TYPE_CHECKING:
    from moorage.operations.chart_work import ChartWork

GetChartWork = Callable[[], "ChartWork"]
REFUSALS: dict[str, type[MoorageError]] = {"conflict": ConflictError, "invalid": InvalidError}


def run(
    work: "ChartWork", target: Target, request: Path, sealer: Sealer, journal: Journal, check: Callable[[], None]
) -> str:
    """Returns the closing words. The request that waits for it finds its answer among the operation's parameters."""
    packed = sealer.unseal(request.read_text())
    try:
        words, message = work.apply_packed(
            (target.cluster, target.keys), packed, lambda note: journal.note(str(note)), check
        )
    except MoorageError as error:
        journal.keep(refusal=next((name for name, kind in REFUSALS.items() if isinstance(error, kind)), None))
        raise
    journal.keep(message=message)
    return words
