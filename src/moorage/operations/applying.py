"""The one step of an apply. After a crash it starts again, and finds what it had done unchanged."""

from moorage.drivers.contract import Target
from moorage.model.errors import ConflictError, InvalidError, MoorageError
from moorage.model.operation import Operation
from moorage.operations.journal import Journal
from moorage.operations.pace import Pace
from moorage.operations.parts import Parts

REFUSALS: dict[str, type[MoorageError]] = {"conflict": ConflictError, "invalid": InvalidError}


def run(parts: Parts, operation: Operation, target: Target, journal: Journal, pace: Pace) -> str:
    """Returns the closing words. The request that waits for it finds its answer among the operation's parameters."""
    packed = parts.sealer.unseal((parts.uploads / operation.parameters["upload"]).read_text())
    try:
        words, message = parts.charts().apply_packed(
            target, packed, lambda note: journal.note(str(note)), pace.check_interrupted
        )
    except MoorageError as error:
        journal.keep(refusal=next((name for name, kind in REFUSALS.items() if isinstance(error, kind)), None))
        raise
    journal.keep(message=message)
    return words
