"""Writes down, again and again, that this server runs operations. `GET /v1/mservices` shows it."""

import logging
import socket
import threading

from moorage.model.site import HEARTBEAT_INTERVAL
from moorage.store.database import Database

log = logging.getLogger(__name__)


class Heart:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._stopping = threading.Event()

    def start(self) -> None:
        self._beat()
        threading.Thread(target=self._keep_beating, name="heartbeat", daemon=True).start()

    def stop(self) -> None:
        self._stopping.set()

    def _keep_beating(self) -> None:
        while not self._stopping.wait(HEARTBEAT_INTERVAL.total_seconds()):
            try:
                self._beat()
            except Exception:
                log.exception("Cannot write the heartbeat")

    def _beat(self) -> None:
        with self._database.write() as tx:
            tx.heartbeats.beat(socket.gethostname())
