"""The one step of an apply. After a crash it starts again, and finds what it had done unchanged."""

from moorage.drivers.contract import Target
from moorage.model import changes
from moorage.model.cluster import Cluster
from moorage.model.errors import ConflictError, InvalidError, MoorageError
from moorage.model.operation import Action, Operation
from moorage.operations import intake
from moorage.operations.dependencies import Dependencies
from moorage.operations.journal import Journal
from moorage.operations.pace import Pace
from moorage.store.database import Transaction

REFUSALS: dict[str, type[MoorageError]] = {"conflict": ConflictError, "invalid": InvalidError}


def submit(
    parts: Dependencies, tx: Transaction, cluster: Cluster, user_id: str | None, name: str, packed: str
) -> Operation:
    changes.check_changeable(cluster)
    operation = intake.submit(tx, parts.queue, cluster, Action.APPLY, user_id, f"Accepted the manifest {name}")
    tx.operations.add_payload(operation.uuid, packed, parts.sealer)
    return operation


def run(parts: Dependencies, operation: Operation, target: Target, journal: Journal, pace: Pace) -> str:
    """Returns the closing words. The request that waits for it finds its answer among the operation's parameters."""
    with parts.database.read() as tx:
        packed = tx.operations.payload(operation.uuid, parts.sealer) or ""
    try:
        with parts.replica.acting():
            words, message = parts.charts().apply_packed(
                target, packed, lambda note: journal.note(str(note)), pace.check_interrupted
            )
    except MoorageError as error:
        journal.keep(refusal=next((name for name, kind in REFUSALS.items() if isinstance(error, kind)), None))
        raise
    journal.keep(message=message)
    return words
