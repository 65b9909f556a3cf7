"""Leads connections to a Kubernetes API server that is ready, or to a swarm's manager."""

import http.client
import random
import socket
import ssl
import threading
import time
from contextlib import suppress

from moorage.drivers.local.runtime.relay import in_background

# A client that is refused backs off for seconds; one that is held goes on the moment a server is ready.
_HOLD_SECONDS = 3
_FIRST_START_SECONDS = 60


class Balancer:
    def __init__(self, port: int) -> None:
        self._port = port
        self._tls = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        self._changed = threading.Condition()
        self._ready: dict[str, bool] = {}
        self._starting_until = time.monotonic() + _FIRST_START_SECONDS

    def set_servers(self, addresses: list[str], ca_bundle: str) -> None:
        self._tls = ssl.create_default_context(cadata=ca_bundle)
        with self._changed:
            added = set(addresses) - set(self._ready)
            self._ready = {address: self._ready.get(address, False) for address in addresses}
        for address in added:
            in_background(self._watch, address)

    def connect(self, client_address: str) -> socket.socket:
        with self._changed:
            patience = max(_HOLD_SECONDS, self._starting_until - time.monotonic())
            self._changed.wait_for(lambda: any(self._ready.values()), patience)
            ready = dict(self._ready)
        # A master's own programs stay with its own API server, which is of their version.
        for address in sorted(ready, key=lambda item: (not ready[item], item != client_address, random.random())):
            try:
                return socket.create_connection((address, self._port), timeout=1)
            except OSError:
                self._record(address, ready=False)
        raise OSError("no API server answers")

    def _watch(self, address: str) -> None:
        connection = http.client.HTTPSConnection(address, self._port, timeout=3, context=self._tls)
        unready_since = time.monotonic()
        while address in self._ready:
            try:
                connection.request("GET", "/readyz")
                reply = connection.getresponse()
                reply.read()
                ready = reply.status == 200
            except (OSError, http.client.HTTPException):
                connection.close()
                ready = False
            self._record(address, ready=ready)
            if ready:
                unready_since = time.monotonic()
            time.sleep(0.1 if not ready and time.monotonic() - unready_since < 20 else 1)

    def _record(self, address: str, *, ready: bool) -> None:
        with self._changed:
            if address in self._ready:
                self._ready[address] = ready
                self._starting_until = 0 if ready else self._starting_until
                self._changed.notify_all()


class Failover:
    """Keeps to one server for as long as it answers: `docker run` and `docker exec` take several connections."""

    def __init__(self, port: int) -> None:
        self._port = port
        self._addresses: list[str] = []
        self._chosen: str | None = None

    def set_servers(self, addresses: list[str], _ca_bundle: str) -> None:
        self._addresses = addresses

    def connect(self, _client_address: str) -> socket.socket:
        deadline = time.monotonic() + _HOLD_SECONDS
        while time.monotonic() < deadline:
            for address in sorted(self._addresses, key=lambda item: item != self._chosen):
                with suppress(OSError):
                    connection = socket.create_connection((address, self._port), timeout=1)
                    self._chosen = address
                    return connection
            time.sleep(0.1)
        raise OSError("no manager answers")
