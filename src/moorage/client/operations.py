import math
import time
from collections.abc import Callable
from functools import partial

import httpx2

from moorage.client.connection import Resource
from moorage.client.errors import ApiError, OperationFailedError, WaitTimeoutError
from moorage.client.records import Operation, parse
from moorage.model.errors import UnreachableError
from moorage.util.retry import Backoff

OnProgress = Callable[[Operation], None]
# An accepted operation survives a restart of the server, so a wait sits one out too.
_OUTAGE = Backoff(first=0.2, longest=0.5, seconds=30)


class Operations(Resource):
    def get(self, operation_id: str) -> Operation:
        """The operation, with its events."""
        return parse(Operation, self._connection.get("operations", operation_id))

    def wait(
        self, operation_id: str, *, timeout: float | None = None, on_progress: OnProgress | None = None
    ) -> Operation:
        """Return the operation once it has succeeded. `on_progress` is called whenever it has changed."""
        deadline = math.inf if timeout is None else time.monotonic() + timeout
        previous, operation = None, self.get(operation_id)
        while True:
            if on_progress and operation != previous:
                on_progress(operation)
            if operation.state == "succeeded":
                return operation
            if operation.finished_at:
                raise OperationFailedError(operation)
            if time.monotonic() >= deadline:
                raise WaitTimeoutError(operation)
            # The server holds the reply until it has news.
            read = partial(self._connection.get, "operations", operation_id, events_seen=len(operation.events))
            pause = partial(_pause, operation, deadline)
            previous, operation = operation, parse(Operation, _OUTAGE.call(read, on=_is_transient, sleep=pause))

    def pause(self, operation_id: str) -> None:
        """A rollout takes no more nodes out, and lifts its cordons, until it is resumed."""
        self._connection.send("POST", "operations", operation_id, "actions", "pause")

    def resume(self, operation_id: str) -> None:
        self._connection.send("POST", "operations", operation_id, "actions", "resume")

    def cancel(self, operation_id: str) -> None:
        """It ends after the step in hand, and undoes nothing."""
        self._connection.send("POST", "operations", operation_id, "actions", "cancel")

    def list(self, cluster: str | None = None) -> list[Operation]:
        """Newest first: those of one cluster, or all that the caller may see."""
        path = ("operations",) if cluster is None else ("clusters", cluster, "operations")
        return [parse(Operation, item) for item in self._connection.get_all("operations", *path)]


class ChangingResource(Resource):
    def _follow(
        self, reply: httpx2.Response, wait: bool, timeout: float | None, on_progress: OnProgress | None
    ) -> Operation:
        """The operation that a request has started."""
        operations, started = Operations(self._connection), reply.headers["Moorage-Operation-Id"]
        return operations.wait(started, timeout=timeout, on_progress=on_progress) if wait else operations.get(started)


def _is_transient(error: BaseException) -> bool:
    return isinstance(error, UnreachableError) or (isinstance(error, ApiError) and error.status in (429, 502, 503, 504))


def _pause(operation: Operation, deadline: float, seconds: float) -> None:
    if time.monotonic() >= deadline:
        raise WaitTimeoutError(operation)
    time.sleep(seconds)
