from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Literal

from moorage.model import agenda
from moorage.model.errors import ConflictError, InvalidError, NotFoundError
from moorage.model.identity import Caller
from moorage.model.lookup import Page, as_uuid
from moorage.model.operation import Action, Event, Operation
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


def steer(context: Context, caller: Caller, reference: str, verb: Literal["pause", "resume", "cancel"]) -> None:
    """The operation reads the flag between its steps."""
    with context.database.write() as tx:
        operation = tx.operations.get(as_uuid(reference) or "")
        reach = context.policy.reach(caller, "cluster:upgrade_all_projects")
        if operation is None or reach not in (None, operation.project_id):
            raise NotFoundError(f"There is no operation {reference!r}")
        context.policy.require(caller, "operation:update", operation)
        if cluster := tx.clusters.get(operation.cluster_id):
            context.driver_for(caller, cluster.driver)
        if operation.state.finished:
            raise ConflictError(f"The {operation.action} has already ended: it {operation.state}")
        if operation.action is Action.DELETE:
            raise InvalidError("A delete cannot be paused or cancelled")
        if verb != "cancel" and not agenda.is_rollout(operation):
            raise InvalidError(f"Only a rollout can be paused or resumed; this {operation.action} can be cancelled")
        flag, value = ("cancel_requested", True) if verb == "cancel" else ("paused", verb == "pause")
        if getattr(operation, flag) != value:
            tx.operations.update(operation.uuid, **{flag: value})
            tx.operations.add_event(operation.uuid, f"Accepted a request to {verb}")
            tx.after_commit += [partial(context.queue.bell.ring, key) for key in (operation.cluster_id, operation.uuid)]


@contextmanager
def listening(context: Context, reference: str, on_change: Callable[[], object]) -> Iterator[None]:
    """`on_change` is called from another thread, and must return at once."""
    stop = context.queue.bell.listen(as_uuid(reference) or "", on_change)
    try:
        yield
    finally:
        stop()
