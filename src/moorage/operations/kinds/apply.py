from collections.abc import Iterator
from typing import Any

from moorage.model import changes
from moorage.model.cluster import Cluster
from moorage.model.errors import ConflictError, InvalidError, MoorageError, StorageError
from moorage.model.operation import Operation, State
from moorage.operations.dependencies import Dependencies
from moorage.operations.engine import transitions
from moorage.operations.engine.cluster_kind import ClusterKind, ClusterState
from moorage.operations.engine.kind import Request
from moorage.operations.engine.run import Action, Run
from moorage.reconcile.steps import Step
from moorage.store.database import Transaction

REFUSALS: dict[str | None, type[MoorageError]] = {"conflict": ConflictError, "invalid": InvalidError}


class Apply(ClusterKind):
    """Its manifest is its payload. After a crash it starts again, and finds what it had done unchanged."""

    action = "apply"
    statuses = None
    timeout_minutes = 7 * 24 * 60  # Each chart has a limit of its own.
    success_message = ""
    observes_machines = False

    message: dict[str, Any] | None = None
    """Armada's answer, for the request that waits for it."""
    refusal: str | None = None

    def steps(self, state: ClusterState) -> Iterator[Step]:
        return state.completed.once(ApplyPayload())

    def finalize(self, deps: Dependencies, tx: Transaction, operation: Operation, state: State) -> None:
        tx.operations.drop_spent_payloads(operation.cluster_id)


def submit(
    deps: Dependencies, tx: Transaction, cluster: Cluster, user_id: str | None, name: str, packed: str
) -> Operation:
    changes.check_changeable(cluster)
    operation = transitions.submit(deps, tx, cluster, user_id, Request(Apply(), f"Accepted the manifest {name}"))
    tx.operations.add_payload(operation.uuid, packed, deps.sealer)
    return operation


class ApplyPayload(Action):
    def execute(self, run: Run) -> None:
        with run.deps.database.read() as tx:
            packed = tx.operations.payload(run.operation.uuid, run.deps.sealer) or ""
        try:
            summary, message = run.deps.charts.apply_packed(run.target, packed, run.note, run.check)
        except StorageError:
            raise
        except MoorageError as error:
            run.save(Apply(refusal=next((name for name, kind in REFUSALS.items() if isinstance(error, kind)), None)))
            # Someone is waiting for the answer, so an API that is down is no reason to try again for a week.
            raise MoorageError(str(error)) from error
        run.save(Apply(message=message))
        run.remarks.append(summary)
