"""This process among the servers that share a database: its heartbeat, its lease, and its watch on the others.

A replica may act for `lease_seconds` after a beat. The others give it up a second later than that, each by its
own clock, so no two clocks need agree. As a lease runs out, steps that can stop do so. If one cannot, the process says
so and restarts. Only a process that is frozen at that moment is left to the kernel's SIGALRM.
"""

import logging
import signal
import threading
import time
import uuid
import zlib
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager, suppress

from moorage.model.errors import StorageError
from moorage.model.heartbeat import HEARTBEAT_INTERVAL, Heartbeat
from moorage.store.database import Database

log = logging.getLogger(__name__)
_BEATS_PER_LEASE = 10
# The shares of the lease that are left when steps are told to stop, and when the process restarts if they have not.
_STOP_STEPS_AT, _RESTART_AT = 0.3, 0.1
_LOOK_FOR_ORPHANS_SECONDS = 30


class Replica:
    def __init__(self, database: Database, *, name: str, host: str, works: bool, lease_seconds: float) -> None:
        self.id, self.host, self.works = str(uuid.uuid4()), host, works
        self._database, self._name, self._lease_seconds = database, name, lease_seconds
        self._stopping, self._lock = threading.Event(), threading.Lock()
        self._lease_ends = 0.0
        self._acting = 0
        self._workers: list[Heartbeat] = []
        self._silent_since: dict[tuple[str, int], float] = {}

    def register(self) -> None:
        """Before any operation is taken up, or the others would take it for an orphan."""
        began = time.monotonic()
        with self._database.write() as tx:
            if not self._database.is_shared:
                for earlier in tx.heartbeats.all():
                    tx.heartbeats.give_up(earlier.replica or "")
                tx.clusters.move_all_to(self.host)
            tx.heartbeats.register(self._name, self.id, self.host, works=self.works)
            self._workers = _live_workers(tx.heartbeats.all())
        self._lease_ends = began + self._lease_seconds

    def start(self, adopt_orphans: Callable[[], None], restart: Callable[[str], None]) -> None:
        """`restart` is given the reason, and must end every thread of this process."""
        threading.Thread(target=self._keep_beating, args=(restart,), name="heartbeat", daemon=True).start()
        if self._database.is_shared:
            threading.Thread(target=self._keep_watch, args=(adopt_orphans,), name="replicas", daemon=True).start()
            threading.Thread(target=self._guard_lease, args=(restart,), name="lease", daemon=True).start()

    def stop(self) -> None:
        """The others then take over at once."""
        self._stopping.set()
        with suppress(StorageError), self._database.write_one_row() as tx:
            tx.heartbeats.give_up(self.id)

    def living(self) -> Collection[str]:
        with self._database.read() as tx:
            return {beat.replica for beat in tx.heartbeats.all() if beat.replica}

    def check_claim(self, *, is_alive: bool) -> None:
        """`is_alive` is read inside an operation's write, which a replica that was given up must not make."""
        if self._database.is_shared and not is_alive:
            raise StorageError("This replica was given up for dead, and its operations are another's")

    def check_lease(self) -> None:
        if self._database.is_shared and self._lease_left() < _STOP_STEPS_AT:
            raise StorageError("This replica cannot renew its lease in the database")

    @contextmanager
    def acting(self) -> Iterator[None]:
        """For a step outside the database. If the lease runs out meanwhile, the kernel ends the process.

        A check of ours could pass just before a freeze. A pending SIGALRM is delivered before any thread runs again.
        """
        if not self._database.is_shared:
            yield
            return
        with self._lock:
            self.check_lease()
            self._acting += 1
            self._set_alarm()
        try:
            yield
        finally:
            with self._lock:
                self._acting -= 1
                self._set_alarm()

    def can_reach(self, host: str | None) -> bool:
        return host in (None, self.host)

    def host_for_new_cluster(self) -> str | None:
        return self.host if self.works else next((worker.site for worker in self._workers), None)

    def watches(self, uuid: str, host: str | None) -> bool:
        """The workers share the clusters out. While they disagree on who lives, one may be seen twice or missed."""
        if host:
            return host == self.host
        workers = self._workers
        return bool(workers) and workers[zlib.crc32(uuid.encode()) % len(workers)].replica == self.id

    def _set_alarm(self) -> None:
        signal.setitimer(signal.ITIMER_REAL, max(0.001, self._lease_ends - time.monotonic()) if self._acting else 0)

    def _lease_left(self) -> float:
        return (self._lease_ends - time.monotonic()) / self._lease_seconds

    def _guard_lease(self, restart: Callable[[str], None]) -> None:
        """On a thread of its own, since the others may hang in a call to the database."""
        while not self._stopping.wait(self._lease_seconds * max(self._lease_left() - _RESTART_AT, _RESTART_AT / 10)):
            if self._acting and self._lease_left() <= _RESTART_AT:
                restart("The database has not renewed this replica's lease, and a step cannot be broken off")

    def _keep_beating(self, restart: Callable[[str], None]) -> None:
        is_shared = self._database.is_shared
        pause = self._lease_seconds / _BEATS_PER_LEASE if is_shared else HEARTBEAT_INTERVAL.total_seconds()
        while not self._stopping.wait(pause):
            began = time.monotonic()
            try:
                with self._database.write_one_row() as tx:
                    is_alive = tx.heartbeats.beat(self.id)
            except StorageError as error:
                log.warning("No heartbeat: %s", error)
                continue
            if not is_alive and not self._stopping.is_set():
                restart("The other replicas gave this one up for dead")
                return
            with self._lock:
                self._lease_ends = began + self._lease_seconds
                self._set_alarm()

    def _keep_watch(self, adopt_orphans: Callable[[], None]) -> None:
        orphans_due = 0.0
        while not self._stopping.wait(self._lease_seconds / _BEATS_PER_LEASE):
            try:
                before = {worker.replica for worker in self._workers}
                self._give_up_the_silent()
                has_lost_one = before - {worker.replica for worker in self._workers}
                if self.works and (has_lost_one or time.monotonic() > orphans_due):
                    orphans_due = 0.0
                    adopt_orphans()
                    orphans_due = time.monotonic() + _LOOK_FOR_ORPHANS_SECONDS
            except Exception as error:
                # Nobody could beat meanwhile, so everyone gets a whole lease again.
                self._silent_since.clear()
                log.warning("Cannot see the other replicas: %s", error)

    def _give_up_the_silent(self) -> None:
        with self._database.read_singly() as tx:
            found = tx.heartbeats.all()
        now, beats = time.monotonic(), [(beat.replica, beat.report_count) for beat in found if beat.replica]
        self._silent_since = {beat: self._silent_since.get(beat, now) for beat in beats}
        for (replica, count), since in self._silent_since.items():
            if replica != self.id and now - since > self._lease_seconds + 1:
                log.warning("Giving up the replica %s, which has been silent for %.0f s", replica, now - since)
                with self._database.write() as tx:
                    tx.heartbeats.give_up(replica, count)
                    found = tx.heartbeats.all()
        self._workers = _live_workers(found)


def _live_workers(beats: list[Heartbeat]) -> list[Heartbeat]:
    return [beat for beat in beats if beat.replica and beat.works]
