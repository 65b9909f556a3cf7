"""Tells when a node's program has come up. Each probe returns once it passes, or once it is called off."""

import select
import socket
import struct
import time
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

Wanted = Callable[[], bool]


def wait(kind: str, target: str, wanted: Wanted) -> bool:
    if kind == "dns":
        return _wait_for_dns(target, wanted)
    started = time.monotonic()
    while wanted():
        with suppress(OSError):
            if _passes(kind, target):
                return True
        time.sleep(_pause(started))
    return False


def _pause(started: float) -> float:
    """Quick while a start is likely, and then cheap."""
    return 0.08 if time.monotonic() - started < 30 else 0.5


def _passes(kind: str, target: str) -> bool:
    if kind == "path":
        return Path(target).exists()
    host_and_port, _, path = target.partition("/")
    host, _, port = host_and_port.partition(":")
    with socket.socket() as connection:
        connection.settimeout(5)
        # Bytes, since the codec for host names is loaded late, when the host's Python may be out of sight.
        connection.connect((host.encode(), int(port)))
        if kind == "tcp":
            return True
        connection.sendall(f"GET /{path} HTTP/1.0\r\n\r\n".encode())
        return connection.recv(4096).split(b" ")[1:2] == [b"200"]


def _wait_for_dns(target: str, wanted: Wanted) -> bool:
    server, _, name = target.partition("/")
    labels = b"".join(bytes([len(label)]) + label.encode() for label in name.split("."))
    query = struct.pack("!6H", 1, 0x0100, 1, 0, 0, 0) + labels + struct.pack("!BHH", 0, 1, 1)
    # Each query takes a new port: the kernel would send a second one the way that the first was lost.
    asked: deque[socket.socket] = deque()
    started = time.monotonic()
    try:
        while wanted():
            asked.append(socket.socket(socket.AF_INET, socket.SOCK_DGRAM))
            if len(asked) > 20:
                asked.popleft().close()
            with suppress(OSError):
                asked[-1].sendto(query, (server.encode(), 53))
            for answered in select.select(asked, [], [], _pause(started))[0]:
                with suppress(OSError, struct.error):
                    _, flags, _, answers = struct.unpack_from("!4H", answered.recv(512))
                    if answers and not flags & 0xF:
                        return True
                time.sleep(_pause(started))
        return False
    finally:
        for sent in asked:
            sent.close()
