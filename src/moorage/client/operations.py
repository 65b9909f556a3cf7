import time
from collections.abc import Callable

import httpx2

from moorage.client.connection import Connection
from moorage.client.errors import ApiError, OperationFailedError, WaitTimeoutError
from moorage.client.records import Operation, parse
from moorage.model.errors import UnreachableError

OnProgress = Callable[[Operation], None]
# An accepted operation survives a restart of the server, so a wait sits one out too.
_OUTAGE_SECONDS = 30


class Operations:
    def __init__(self, connection: Connection) -> None:
        self._connection = connection

    def get(self, operation_id: str) -> Operation:
        """The operation, with its events."""
        return parse(Operation, self._connection.get("operations", operation_id))

    def wait(
        self, operation_id: str, *, timeout: float | None = None, on_progress: OnProgress | None = None
    ) -> Operation:
        """Return the operation once it has succeeded. `on_progress` is called whenever it has changed."""
        started = answered = time.monotonic()
        previous: Operation | None = None
        while True:
            try:
                # The server holds the reply until it has news.
                query = {"events_seen": len(previous.events)} if previous else {}
                operation = parse(Operation, self._connection.get("operations", operation_id, **query))
                answered = time.monotonic()
            except (UnreachableError, ApiError) as error:
                is_lasting = isinstance(error, ApiError) and error.status not in (429, 502, 503, 504)
                if is_lasting or previous is None or time.monotonic() - answered > _OUTAGE_SECONDS:
                    raise
                operation = previous
                time.sleep(0.2)
            if on_progress and operation != previous:
                on_progress(operation)
            if operation.state == "succeeded":
                return operation
            if operation.finished_at:
                raise OperationFailedError(operation)
            if timeout is not None and time.monotonic() - started >= timeout:
                raise WaitTimeoutError(operation)
            previous = operation

    def pause(self, operation_id: str) -> None:
        """A rollout takes no more nodes out, and lifts its cordons, until it is resumed."""
        self._connection.send("POST", "operations", operation_id, "actions", "pause")

    def resume(self, operation_id: str) -> None:
        self._connection.send("POST", "operations", operation_id, "actions", "resume")

    def cancel(self, operation_id: str) -> None:
        """It ends after the step in hand, and undoes nothing."""
        self._connection.send("POST", "operations", operation_id, "actions", "cancel")

    def _follow(
        self, reply: httpx2.Response, wait: bool, timeout: float | None, on_progress: OnProgress | None
    ) -> Operation:
        """The operation that a request has started."""
        operation_id = reply.headers["Moorage-Operation-Id"]
        return self.wait(operation_id, timeout=timeout, on_progress=on_progress) if wait else self.get(operation_id)

    def list(self, cluster: str | None = None) -> list[Operation]:
        """Newest first: those of one cluster, or all that the caller may see."""
        path = ("operations",) if cluster is None else ("clusters", cluster, "operations")
        return [parse(Operation, item) for item in self._connection.get_all("operations", *path)]
