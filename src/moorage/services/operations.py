from collections.abc import Callable, Iterator
from contextlib import contextmanager

from moorage.auth import policy
from moorage.model.errors import NotFoundError
from moorage.model.identity import Caller
from moorage.model.lookup import Page, as_uuid
from moorage.model.operation import Event, Operation
from moorage.services.context import Context, find_cluster


def list_operations(context: Context, caller: Caller, cluster: str | None, page: Page) -> list[Operation]:
    policy.require(caller, "operation:get_all")
    with context.database.read() as tx:
        cluster_id = find_cluster(tx, caller, cluster).uuid if cluster else None
        return tx.operations.page(policy.reach(caller), cluster_id, page)


def get_operation(context: Context, caller: Caller, reference: str) -> tuple[Operation, list[Event]]:
    policy.require(caller, "operation:get")
    with context.database.read() as tx:
        operation = tx.operations.get(as_uuid(reference) or "")
        if operation is None or policy.reach(caller) not in (None, operation.project_id):
            raise NotFoundError(f"There is no operation {reference!r}")
        return operation, tx.operations.events(operation.uuid)


@contextmanager
def listening(context: Context, reference: str, on_change: Callable[[], object]) -> Iterator[None]:
    """`on_change` is called from another thread, and must return at once."""
    stop = context.queue.bell.listen(as_uuid(reference) or "", on_change)
    try:
        yield
    finally:
        stop()
