"""Passes short hints between the replicas on one PostgreSQL. A lost one costs only a moment's delay."""

import logging
import queue
import threading
import time
from collections.abc import Callable
from typing import Any

from moorage.store.database import Database

log = logging.getLogger(__name__)
_CHANNEL = "moorage"
_BATCH_SECONDS = 0.05


class Notices:
    def __init__(self, database: Database, on_notice: Callable[[str], None]) -> None:
        self._url = database.address.set(drivername="postgresql").render_as_string(hide_password=False)
        self._on_notice, self._own_pid = on_notice, 0
        self._outbox: queue.Queue[str] = queue.Queue(maxsize=10_000)
        for work in (self._send_all, self._listen):
            threading.Thread(target=self._keep_connected, args=(work,), name="notices", daemon=True).start()

    def send(self, key: str) -> None:
        if not self._outbox.full():
            self._outbox.put(key)

    def _keep_connected(self, work: Callable[[Any], None]) -> None:
        import psycopg

        while True:
            try:
                with psycopg.connect(self._url, autocommit=True, keepalives_idle=30) as connection:
                    work(connection)
            except psycopg.Error as error:
                log.debug("No notices for now: %s", error)
            except Exception:
                log.exception("The notices between replicas have met a fault; connecting again")
            time.sleep(1)

    def _send_all(self, connection: Any) -> None:
        self._own_pid = connection.info.backend_pid
        connection.execute("SET synchronous_commit = off")
        while True:
            keys = {self._outbox.get()}
            while not self._outbox.empty() and len(keys) < 100:
                keys.add(self._outbox.get())
            connection.execute("SELECT pg_notify(%s, %s)", (_CHANNEL, " ".join(keys)))
            time.sleep(_BATCH_SECONDS if len(keys) < 100 else 0)

    def _listen(self, connection: Any) -> None:
        connection.execute(f"LISTEN {_CHANNEL}")
        for notice in connection.notifies():
            for key in notice.payload.split() if notice.pid != self._own_pid else ():
                self._on_notice(key)
