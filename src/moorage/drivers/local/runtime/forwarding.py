"""Leads a TCP or UDP port to whichever of some targets answers, across the edge of the cluster's network."""

import selectors
import socket
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import suppress

from moorage.drivers.local.runtime import relay

Address = tuple[str, int]
Targets = Callable[[], Sequence[Address]]
"""In the order to try them."""
NewSocket = Callable[[str], socket.socket]
"""Given `tcp` or `udp`, makes a socket in the cluster's network, or in the host's."""
# During a rollout, the next target may be a moment away.
_HOLD_SECONDS = 3
_IDLE_SECONDS = 60
_MOST_FLOWS = 1000


def own_socket(protocol: str) -> socket.socket:
    return socket.socket(socket.AF_INET, socket.SOCK_STREAM if protocol == "tcp" else socket.SOCK_DGRAM)


class Forward:
    def __init__(self, protocol: str, address: Address, targets: Targets, near: NewSocket, far: NewSocket) -> None:
        """It listens on a `near` socket, and calls with `far` ones. Raises OSError if it cannot listen."""
        self.address, self._targets, self._far = address, targets, far
        self._listener, self._is_open = near(protocol), True
        self._failed_at: dict[Address, float] = {}
        try:
            self._listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, protocol == "tcp")
            self._listener.bind(address)
            if protocol == "tcp":
                self._listener.listen(512)
        except OSError:
            self._listener.close()
            raise
        serve: Callable[[], None] = (
            (lambda: relay.serve(self._listener, self._connect)) if protocol == "tcp" else self._pass_datagrams
        )
        self._thread: threading.Thread = relay.in_background(serve)

    def close(self) -> None:
        """Connections that are open go on."""
        self._is_open = False
        with suppress(OSError):  # It wakes the thread, even where it complains.
            self._listener.shutdown(socket.SHUT_RDWR)
        self._thread.join(2)
        self._listener.close()

    def _candidates(self) -> list[Address]:
        """Those that have failed lately come last."""
        self._failed_at = {target: at for target, at in self._failed_at.copy().items() if at > time.monotonic() - 10}
        return sorted(self._targets(), key=lambda target: self._failed_at.get(target, 0))

    def _connect(self, _client: str) -> socket.socket:
        deadline = time.monotonic() + _HOLD_SECONDS
        while time.monotonic() < deadline:
            for target in self._candidates():
                connection = self._far("tcp")
                try:
                    connection.settimeout(2)
                    connection.connect(target)
                except OSError:
                    connection.close()
                    self._failed_at[target] = time.monotonic()
                else:
                    return connection
            time.sleep(0.1)
        raise OSError("no target answers")

    def _pass_datagrams(self) -> None:
        """Each client has a socket of its own, by which its replies are known."""
        flows: dict[Address, tuple[socket.socket, Address, float]] = {}

        def end(client: Address) -> None:
            selector.unregister(ended := flows.pop(client)[0])
            ended.close()

        def pass_on() -> None:
            data, client = self._listener.recvfrom(65536)
            if client in flows and flows[client][1] not in self._targets():
                end(client)
            if client not in flows:
                target = self._candidates()[0]
                selector.register(upstream := self._far("udp"), selectors.EVENT_READ, client)
                flows[client] = upstream, target, 0
                upstream.connect(target)
            upstream, target, _ = flows.pop(client)
            flows[client] = upstream, target, time.monotonic()
            upstream.send(data, socket.MSG_DONTWAIT)

        def pass_back(client: Address) -> None:
            try:
                self._listener.sendto(flows[client][0].recv(65536, socket.MSG_DONTWAIT), client)
            except (ConnectionRefusedError, TimeoutError):
                self._failed_at[flows[client][1]] = time.monotonic()
                end(client)

        with selectors.DefaultSelector() as selector:
            selector.register(self._listener, selectors.EVENT_READ)
            while self._is_open:
                for key, _ in selector.select(_IDLE_SECONDS):
                    with suppress(OSError, LookupError, TypeError):
                        pass_back(key.data) if key.data else pass_on()
                while flows and (
                    len(flows) > _MOST_FLOWS or next(iter(flows.values()))[2] < time.monotonic() - _IDLE_SECONDS
                ):
                    end(next(iter(flows)))
            for client in list(flows):
                end(client)
