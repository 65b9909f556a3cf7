"""Runs operations durably on DBOS: one at a time for each cluster, in the order accepted.

The workflow is deliberately trivial, and must stay so. Our own tables say where an operation stands, so it has no
steps for DBOS to record. Its name and its version are what lets one release finish another's operation.
"""

import asyncio
import logging
import threading
from collections.abc import Awaitable, Callable, Sequence

from dbos import DBOS, DBOSClient, WorkflowSerializationFormat, _dbos, _sys_db, _utils

from moorage.model.operation import Operation
from moorage.operations.notifier import Notifier
from moorage.operations.replica import Replica
from moorage.store.database import IDLE_TRANSACTION_SECONDS, OUTAGES, Database, Transaction
from moorage.store.notices import Notices

log = logging.getLogger(__name__)

_APPLICATION = "moorage"
_VERSION = "1"
_QUEUE = "operations"
_WORKFLOW = "run_operation"
# We wake the queue ourselves. Polling only catches what that misses, and costs an idle server its time.
_POLL_SECONDS = 5
# One look at the queue costs as much as a short operation. Under load we look less often, and start several each time.
_REST_PER_WAKE_SECONDS, _LONGEST_REST_SECONDS = 0.03, 0.3
_AT_ONCE = 500


class Queue:
    """DBOS is global, so a process has one of these."""

    def __init__(self, database: Database, replica: Replica) -> None:
        self._database, self._replica = database, replica
        self._own_queues = sorted({_QUEUE, self._queue_for(replica.host)}) if replica.works else []
        self.notifier = Notifier()
        self._stopping, self._wakes = threading.Event(), threading.Semaphore()
        self._client: DBOSClient | None = None

    def start(self, run: Callable[[str], Awaitable[None]]) -> None:
        """`run` returns once the operation with that id has ended. To raise would strand that operation."""

        @DBOS.workflow(
            name=_WORKFLOW, max_recovery_attempts=None, serialization_type=WorkflowSerializationFormat.PORTABLE
        )
        async def run_operation(operation_id: str) -> None:
            # The cluster's next operation may start once DBOS has recorded this one's end, which ends the task.
            if task := asyncio.current_task():
                task.add_done_callback(lambda _: self._wakes.release())
            await run(operation_id)

        dbos = DBOS(
            config={
                "name": _APPLICATION,
                "system_database_url": self._database.url,
                "application_version": _VERSION,
                "executor_id": self._replica.id,
                "log_level": "WARNING",
                "sys_db_pool_size": 8,
                "max_executor_threads": 4,
                "notification_listener_polling_interval_sec": 0.25,  # A stop waits this long.
                "sys_db_idle_transaction_timeout_sec": IDLE_TRANSACTION_SECONDS,
            }
        )
        _adjust(dbos)
        logging.getLogger("dbos").handlers.clear()
        logging.getLogger("dbos").propagate = True
        DBOS.listen_queues(self._own_queues)
        DBOS.launch()
        for name in self._own_queues:
            DBOS.register_queue(name, partition_concurrency=1, polling_interval_sec=_POLL_SECONDS)
        self._client = DBOSClient(system_database_url=self._database.url, application_name=_APPLICATION, lazy=True)
        self.notifier.listen(_QUEUE, self._wakes.release)
        if self._database.is_shared:
            self.notifier.broadcast = Notices(self._database, self.notifier.notify_locally).send
        self._queue_the_missing()
        self.adopt_orphans()
        threading.Thread(target=self._keep_waking, name="queue", daemon=True).start()

    def enqueue(self, tx: Transaction, operation: Operation, sequence: int, host: str | None) -> None:
        assert self._client, "the queue has not started"
        self._client.enqueue_in_transaction(
            tx.connection,
            {
                "workflow_name": _WORKFLOW,
                "queue_name": self._queue_for(host),
                "workflow_id": operation.uuid,
                "app_version": _VERSION,
                "queue_partition_key": operation.cluster_id,
                # DBOS would go by its own timestamps, which are whole seconds before SQLite 3.42.
                "priority": sequence,
                "serialization_type": WorkflowSerializationFormat.PORTABLE,
            },
            operation.uuid,
        )
        tx.after_commit += [lambda: self.notifier.notify(_QUEUE), lambda: self.notifier.notify(operation.cluster_id)]

    def adopt_orphans(self) -> None:
        """Puts back in their queues the operations of servers that have stopped, or been given up."""
        if self._client is None:
            return
        running = DBOS.list_workflows(status="PENDING", load_input=False, load_output=False)
        # In this order, since a server registers before it takes anything up.
        if dead := {item.executor_id for item in running if item.executor_id} - set(self._replica.living()):
            DBOS.recover_workflows(sorted(dead))
            self.notifier.notify(_QUEUE)

    def forget(self, operation_ids: Sequence[str]) -> None:
        DBOS.delete_workflows(list(operation_ids))

    def stop(self) -> None:
        """DBOS records no outcome for the workflows that this cancels, so another server picks them up."""
        self._stopping.set()
        self._wakes.release()
        DBOS.destroy()

    def _queue_for(self, host: str | None) -> str:
        return f"{_QUEUE}@{host}" if host and self._database.is_shared else _QUEUE

    def _queue_the_missing(self) -> None:
        """A backup holds our tables, and not DBOS's."""
        with self._database.read() as tx:
            unfinished = tx.operations.in_order()
        for start in range(0, len(unfinished), _AT_ONCE):
            places = dict(unfinished[start : start + _AT_ONCE])
            known = DBOS.list_workflows(workflow_ids=list(places), load_input=False, load_output=False)
            if missing := places.keys() - {item.workflow_id for item in known}:
                with self._database.write() as tx:
                    for operation in filter(None, map(tx.operations.get, missing)):
                        federation = tx.federations.get(operation.cluster_id)
                        host = tx.clusters.host_of(federation.hostcluster_id if federation else operation.cluster_id)
                        self.enqueue(tx, operation, places[operation.uuid], host)

    def _keep_waking(self) -> None:
        while self._wakes.acquire() and not self._stopping.is_set():
            count = 1
            while self._wakes.acquire(blocking=False):
                count += 1
            try:
                for name in self._own_queues:
                    DBOS.wake_queue(name)
            except Exception as error:
                log.warning("Cannot wake the queue, which now waits for its next poll: %s", error)
            self._stopping.wait(min(count * _REST_PER_WAKE_SECONDS, _LONGEST_REST_SECONDS))


def _adjust(dbos: DBOS) -> None:
    """What DBOS has no setting for. Its version is pinned, and tests/faults fails if the first stops working."""

    def is_retried(error: Exception) -> bool:
        return isinstance(error, OUTAGES) or _utils.retriable_postgres_exception(error)

    # It would give up on a full or read-only database, and that workflow would block its cluster until a restart.
    vars(_sys_db)["retriable_postgres_exception"] = is_retried
    # We use no delayed, timed or unqueued workflow. To poll for them each second would double an idle server's work.
    vars(_dbos)["background_jobs_thread"] = lambda *_: None
    dbos._registry.get_internal_queue()._polling_interval_sec = 120
