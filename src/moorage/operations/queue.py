"""Runs operations durably on DBOS: one at a time for each cluster, in the order accepted.

The workflow is deliberately trivial, and must stay so. DBOS replays it from recorded steps, and its name,
its version and the order of its steps are what lets one release finish another's operation.
"""

import logging
import threading
import time
from collections.abc import Callable, Sequence

from dbos import DBOS, DBOSClient, WorkflowSerializationFormat, _sys_db, _utils

from moorage.model.errors import StorageError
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
_POLL_SECONDS = 2
_HAND_OVER_SECONDS = (0.03, 0.3)
# Our own tables say where an operation stands, so DBOS need not record each quick step.
_CHECKPOINT_SECONDS = 30
_AT_ONCE = 500


class Queue:
    """DBOS is global, so a process has one of these."""

    def __init__(self, database: Database, replica: Replica) -> None:
        self._database, self._replica = database, replica
        self._own_queues = sorted({_QUEUE, self._queue_for(replica.site)}) if replica.works else []
        self.bell = Notifier()
        self._stopping = threading.Event()
        self._client: DBOSClient | None = None

    def start(self, take_step: Callable[[str], bool]) -> None:
        """`take_step` moves the operation with that id on, and says whether it has ended."""

        @DBOS.step(name="take_step")
        def step(operation_id: str) -> bool:
            # To raise would end the workflow, and strand the operation.
            checkpoint_at = time.monotonic() + _CHECKPOINT_SECONDS
            while not self._stopping.is_set():
                try:
                    has_ended = take_step(operation_id)
                    if has_ended or time.monotonic() > checkpoint_at:
                        return has_ended
                    continue
                except StorageError as error:
                    log.warning("Operation %s waits: %s", operation_id, error)
                except Exception:
                    log.exception("Operation %s cannot record its progress; trying again", operation_id)
                self._stopping.wait(1)
            # DBOS records no outcome for this, so another server picks the workflow up.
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

        _retry_every_outage()
        DBOS(
            config={
                "name": _APPLICATION,
                "system_database_url": self._database.url,
                "application_version": _VERSION,
                "executor_id": self._replica.id,
                "log_level": "WARNING",
                "sys_db_pool_size": 8,
                "sys_db_idle_transaction_timeout_sec": IDLE_TRANSACTION_SECONDS,
            }
        )
        logging.getLogger("dbos").handlers.clear()
        logging.getLogger("dbos").propagate = True
        DBOS.listen_queues(self._own_queues)
        DBOS.launch()
        for name in self._own_queues:
            DBOS.register_queue(name, partition_concurrency=1, polling_interval_sec=_POLL_SECONDS)
        self._client = DBOSClient(system_database_url=self._database.url, application_name=_APPLICATION, lazy=True)
        self.bell.listen(_QUEUE, self._wake)
        if self._database.is_shared:
            self.bell.tell_others = Notices(self._database, self.bell.ring_here).send
        self._queue_the_missing()
        self.adopt_orphans()
        self._wake()

    def enqueue(self, tx: Transaction, operation: Operation, sequence: int) -> None:
        assert self._client, "the queue has not started"
        federation = tx.federations.get(operation.cluster_id) if operation.action.is_federal else None
        host = tx.clusters.host_of(federation.hostcluster_id if federation else operation.cluster_id)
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
        tx.after_commit += [lambda: self.bell.ring(_QUEUE), lambda: self.bell.ring(operation.cluster_id)]

    def adopt_orphans(self) -> None:
        """Puts back in their queues the operations of servers that have stopped, or been given up."""
        if self._client is None:
            return
        running = DBOS.list_workflows(status="PENDING", load_input=False, load_output=False)
        # In this order, since a server registers before it takes anything up.
        if dead := {item.executor_id for item in running if item.executor_id} - set(self._replica.living()):
            DBOS.recover_workflows(sorted(dead))
            self.bell.ring(_QUEUE)

    def forget(self, operation_ids: Sequence[str]) -> None:
        DBOS.delete_workflows(list(operation_ids))

    def refuse_new_steps(self) -> None:
        self._stopping.set()

    def stop(self) -> None:
        self.refuse_new_steps()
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
                        self.enqueue(tx, operation, places[operation.uuid])

    def _wake(self) -> None:
        for name in self._own_queues if not self._stopping.is_set() else ():
            DBOS.wake_queue(name)


def _retry_every_outage() -> None:
    """DBOS gives up on a full or read-only database, and that workflow would block its cluster until a restart.

    It has no setting for this. Its version is pinned, and tests/faults fails if this stops working.
    """

    def is_retried(error: Exception) -> bool:
        return isinstance(error, OUTAGES) or _utils.retriable_postgres_exception(error)

    vars(_sys_db)["retriable_postgres_exception"] = is_retried
