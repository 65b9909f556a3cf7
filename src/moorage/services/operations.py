from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

from moorage.model.cluster import Cluster
from moorage.model.errors import ConflictError, InvalidError, MoorageError, NotFoundError
from moorage.model.identity import Caller
from moorage.model.lookup import Page, as_uuid
from moorage.model.operation import Action, Event, Operation, State
from moorage.operations import applying, intake
from moorage.reconcile import agenda
from moorage.reconcile.steps import Retarget
from moorage.services.context import Context


def list_operations(context: Context, caller: Caller, cluster: str | None, page: Page) -> list[Operation]:
    context.policy.require(caller, "operation:get_all")
    with context.database.read() as tx:
        cluster_id = context.find_cluster(tx, caller, cluster, "cluster:get_one_all_projects").uuid if cluster else None
        return tx.operations.page(context.policy.reach(caller, "cluster:get_all_all_projects"), cluster_id, page)


def get_operation(context: Context, caller: Caller, reference: str) -> tuple[Operation, list[Event]]:
    context.policy.require(caller, "operation:get")
    reach = context.policy.reach(caller, "cluster:get_one_all_projects")
    with context.database.read() as tx:
        operation = tx.operations.get(as_uuid(reference) or "")
        if operation is None or reach not in (None, operation.project_id):
            raise NotFoundError(f"There is no operation {reference!r}")
        return operation, tx.operations.events(operation.uuid)


def steer(context: Context, caller: Caller, reference: str, verb: intake.Verb) -> None:
    with context.database.write() as tx:
        operation = tx.operations.get(as_uuid(reference) or "")
        reach = context.policy.reach(caller, "cluster:upgrade_all_projects")
        if operation is None or reach not in (None, operation.project_id):
            raise NotFoundError(f"There is no operation {reference!r}")
        context.policy.require(caller, "operation:update", operation)
        members = [turn["cluster_id"] for turn in operation.parameters.get("members", ())]
        for cluster in filter(None, map(tx.clusters.get, (operation.cluster_id, *members))):
            context.driver_for(caller, cluster.driver)
        if operation.state.finished:
            raise ConflictError(f"The {operation.action} has already ended: it {operation.state}")
        if operation.action in (Action.DELETE, Action.DELETE_FEDERATION):
            raise InvalidError("A delete cannot be paused or cancelled")
        if verb != "cancel" and not (agenda.is_rollout(operation) or operation.action.is_federal):
            raise InvalidError(f"Only a rollout can be paused or resumed; this {operation.action} can be cancelled")
        intake.steer(tx, context.queue, operation, verb)


def submit_apply(context: Context, caller: Caller, cluster: Cluster, name: str, packed: str) -> Operation:
    with context.database.write() as tx:
        return applying.submit(context, tx, context.find_again(tx, cluster), caller.user_id, name, packed)


def apply_result(context: Context, operation_id: str) -> dict[str, Any] | None:
    """Armada's message, or None until the apply has ended. It raises what made the apply fail."""
    with context.database.read() as tx:
        operation = tx.operations.get(operation_id)
    if operation is None or not operation.state.finished:
        return None
    if operation.state is not State.SUCCEEDED:
        raise applying.REFUSALS.get(operation.parameters.get("refusal", ""), MoorageError)(operation.reason)
    return dict(operation.parameters["message"])


def is_rollout(operation: Operation) -> bool:
    return agenda.is_rollout(operation)


def upgrade_moves(operation: Operation) -> Sequence[Retarget]:
    """For an upgrade or its rollback, what each node group moves to."""
    return agenda.stored_moves(operation.parameters)


def members(operation: Operation) -> Sequence[Mapping[str, Any]]:
    """For a federation's operation, how far each member is."""
    return list(operation.parameters.get("members", ()))


@contextmanager
def listening(context: Context, reference: str, on_change: Callable[[], object]) -> Iterator[None]:
    """`on_change` is called from another thread, and must return at once."""
    stop = context.queue.bell.listen(as_uuid(reference) or "", on_change)
    try:
        yield
    finally:
        stop()
