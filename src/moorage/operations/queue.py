"""Runs operations durably on DBOS: one at a time for each cluster, in the order accepted.

The workflow is deliberately trivial, and must stay so. DBOS replays it from recorded steps, and its name,
its version and the order of its steps are what lets one release finish another's operation.
"""

import logging
import threading
from collections.abc import Callable

from dbos import DBOS, DBOSClient, WorkflowSerializationFormat

from moorage.model.operation import Operation
from moorage.operations.bell import Bell
from moorage.store.database import Transaction

log = logging.getLogger(__name__)

_APPLICATION = "moorage"
_VERSION = "1"
_QUEUE = "operations"
_WORKFLOW = "run_operation"
# We wake the queue ourselves. Polling only catches what that misses, and costs an idle server its time.
_POLL_SECONDS = 2
_HAND_OVER_SECONDS = (0.03, 0.3)


class Queue:
    """DBOS is global, so a process has one of these."""

    def __init__(self, database_url: str) -> None:
        self._database_url = database_url
        self.bell = Bell()
        self._stopping = threading.Event()
        self._client: DBOSClient | None = None

    def start(self, take_step: Callable[[str], bool]) -> None:
        """`take_step` moves the operation with that id on, and says whether it has ended."""

        @DBOS.step(name="take_step")
        def step(operation_id: str) -> bool:
            while not self._stopping.is_set():
                try:
                    return take_step(operation_id)
                except Exception:
                    # Only the database fails like this. To raise would end the workflow and strand the operation.
                    log.exception("Operation %s cannot record its progress; trying again", operation_id)
                    self._stopping.wait(2)
            # DBOS records no outcome for this, so the next server picks the workflow up.
            raise SystemExit

        @DBOS.workflow(
            name=_WORKFLOW, max_recovery_attempts=None, serialization_type=WorkflowSerializationFormat.PORTABLE
        )
        def run_operation(operation_id: str) -> None:
            while not step(operation_id):
                pass
            # The cluster's next operation may start once DBOS has recorded this one's end.
            for delay in _HAND_OVER_SECONDS:
                threading.Timer(delay, self._wake).start()

        DBOS(
            config={
                "name": _APPLICATION,
                "system_database_url": self._database_url,
                "application_version": _VERSION,
                "executor_id": "main",
                "log_level": "WARNING",
            }
        )
        DBOS.launch()
        DBOS.register_queue(_QUEUE, partition_concurrency=1, polling_interval_sec=_POLL_SECONDS)
        self._wake()
        self._client = DBOSClient(system_database_url=self._database_url, application_name=_APPLICATION, lazy=True)

    def enqueue(self, tx: Transaction, operation: Operation, sequence: int) -> None:
        assert self._client, "the queue has not started"
        self._client.enqueue_in_transaction(
            tx.connection,
            {
                "workflow_name": _WORKFLOW,
                "queue_name": _QUEUE,
                "workflow_id": operation.uuid,
                "app_version": _VERSION,
                "queue_partition_key": operation.cluster_id,
                # DBOS would go by its own timestamps, which are whole seconds before SQLite 3.42.
                "priority": sequence,
                "serialization_type": WorkflowSerializationFormat.PORTABLE,
            },
            operation.uuid,
        )
        tx.after_commit += [self._wake, lambda: self.bell.ring(operation.cluster_id)]

    def refuse_new_steps(self) -> None:
        self._stopping.set()

    def stop(self) -> None:
        self.refuse_new_steps()
        DBOS.destroy()

    def _wake(self) -> None:
        if not self._stopping.is_set():
            DBOS.wake_queue(_QUEUE)
