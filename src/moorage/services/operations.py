from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import asdict
from typing import Any

from moorage.model import limits
from moorage.model.cluster import Cluster
from moorage.model.errors import ConflictError, InvalidError, MoorageError, NotFoundError
from moorage.model.identity import Caller
from moorage.model.lookup import Page, as_uuid
from moorage.model.operation import Event, Operation, State
from moorage.operations.engine import transitions
from moorage.operations.engine.kind import Request, kind_of
from moorage.operations.kinds import apply
from moorage.operations.kinds.federation_kind import FederationKind
from moorage.operations.kinds.template_rollout_kind import TemplateRollout
from moorage.operations.kinds.update import Update
from moorage.reconcile.steps import Retarget
from moorage.services.context import Context
from moorage.store.database import Transaction


def list_operations(context: Context, caller: Caller, cluster: str | None, page: Page) -> list[Operation]:
    context.policy.require(caller, "operation:get_all")
    with context.database.read() as tx:
        cluster_id = context.find_cluster(tx, caller, cluster, "cluster:get_one_all_projects").uuid if cluster else None
        project_id = context.policy.project_scope(caller, "cluster:get_all_all_projects")
        return tx.operations.page(project_id, cluster_id, page)


def get_operation(context: Context, caller: Caller, reference: str) -> tuple[Operation, list[Event]]:
    context.policy.require(caller, "operation:get")
    with context.database.read() as tx:
        operation = _find(tx, reference, context.policy.project_scope(caller, "cluster:get_one_all_projects"))
        return operation, tx.operations.events(operation.uuid)


def steer(context: Context, caller: Caller, reference: str, verb: transitions.Verb) -> None:
    project_id = context.policy.project_scope(caller, "cluster:upgrade_all_projects")
    with context.database.read() as tx:
        operation = _find(tx, reference, project_id)
    # A federation's operation is steered together with its members' own.
    with context.database.write(None if isinstance(kind_of(operation), FederationKind) else operation.cluster_id) as tx:
        operation = _find(tx, reference, project_id)
        context.policy.require(caller, "operation:update", operation)
        kind, member_ids = kind_of(operation), (item["cluster_id"] for item in members(operation))
        for cluster in filter(None, map(tx.clusters.get, (operation.cluster_id, *member_ids))):
            context.driver_for(caller, cluster.driver)
        if operation.state.finished:
            raise ConflictError(f"The {operation.action} has already ended: it {operation.state}")
        if not kind.cancellable:
            raise InvalidError(f"A {operation.action} cannot be paused or cancelled")
        if verb != "cancel" and not kind.pausable:
            raise InvalidError(f"Only a rollout can be paused or resumed; this {operation.action} can be cancelled")
        transitions.steer(context, tx, operation, verb)
        if kind.edits_spec or kind.group_statuses:
            _finish_what_was_called_off(context, tx, operation)


def submit_apply(context: Context, caller: Caller, cluster: Cluster, name: str, packed: str) -> Operation:
    with context.database.write(cluster.uuid) as tx:
        return apply.submit(context, tx, context.find_again(tx, cluster), caller.user_id, name, packed)


def apply_result(context: Context, operation_id: str) -> dict[str, Any] | None:
    """Armada's message, or None until the apply has ended. It raises what made the apply fail."""
    with context.database.read() as tx:
        operation = tx.operations.get(operation_id)
    if operation is None or not operation.state.finished:
        return None
    result = kind if isinstance(kind := kind_of(operation), apply.Apply) else apply.Apply()
    if operation.state is not State.SUCCEEDED:
        raise apply.REFUSALS.get(result.refusal, MoorageError)(operation.reason)
    return result.message


def is_rollout(operation: Operation) -> bool:
    return kind_of(operation).is_rollout


def is_pausable(operation: Operation) -> bool:
    return kind_of(operation).pausable


def is_cancellable(operation: Operation) -> bool:
    return kind_of(operation).cancellable


def is_of_federation(operation: Operation) -> bool:
    return isinstance(kind_of(operation), FederationKind)


def upgrade_moves(operation: Operation) -> Sequence[Retarget]:
    """For an upgrade or its rollback, what each node group moves to."""
    return kind.moves or () if isinstance(kind := kind_of(operation), TemplateRollout) else ()


def members(operation: Operation) -> Sequence[Mapping[str, Any]]:
    """For a federation's operation, how far each member is."""
    return list(map(asdict, kind.members)) if isinstance(kind := kind_of(operation), FederationKind) else []


@contextmanager
def listening(context: Context, reference: str, on_change: Callable[[], object]) -> Iterator[None]:
    """`on_change` is called from another thread, and must return at once."""
    stop = context.queue.notifier.listen(as_uuid(reference) or "", on_change)
    try:
        yield
    finally:
        stop()


def _find(tx: Transaction, reference: str, project_id: str | None) -> Operation:
    operation = tx.operations.get(as_uuid(reference) or "")
    if operation is None or project_id not in (None, operation.project_id):
        raise NotFoundError(f"There is no operation {reference!r}")
    return operation


def _finish_what_was_called_off(context: Context, tx: Transaction, cancelled: Operation) -> None:
    """While a request waited, it may have ended an earlier operation short of the spec that is now back in force."""
    cluster, history = tx.clusters.get(cancelled.cluster_id), tx.operations.newest(cancelled.cluster_id, limits.HISTORY)
    if not (cluster and any(item.uuid == cancelled.uuid and item.withdrawn for item in history)):
        return
    ended = [item for item in history if item.finished_at and item.finished_at > cancelled.created_at]
    called_off = {
        uuid
        for item in ended
        if item.state is State.SUCCEEDED or (item.superseded and not item.cancel_requested)
        for uuid in item.nodegroups
    }
    pending = [item for item in history if not (item.state.finished or item.superseded or item.cancel_requested)]
    taken = {uuid for item in pending if not is_rollout(item) for uuid in item.nodegroups}
    groups = [
        group.uuid
        for group in cluster.nodegroups
        if group.uuid in called_off.intersection(cancelled.nodegroups) - taken and not group.status.deleting
    ]
    if groups:
        summary = f"Bringing node groups back to their spec, after the cancel of {cancelled.uuid}"
        transitions.submit(context, tx, cluster, None, Request(Update(), summary, groups))
