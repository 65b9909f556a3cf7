"""Copies bytes between connections, which is how anything crosses the edge of a cluster's network."""

import errno
import socket
import threading
import time
from collections.abc import Callable
from contextlib import suppress

# Given the client's address, connects to where its bytes should go.
Connect = Callable[[str], socket.socket]


def in_background(function: Callable[..., None], *arguments: object) -> threading.Thread:
    thread = threading.Thread(target=function, args=arguments, daemon=True)
    thread.start()
    return thread


def serve(listener: socket.socket, connect: Connect) -> None:
    while True:
        try:
            client, (address, _) = listener.accept()
            in_background(_relay, client, address, connect)
        except (OSError, RuntimeError) as error:
            if getattr(error, "errno", None) in (errno.EINVAL, errno.EBADF):  # It has been shut down.
                return
            time.sleep(0.1)  # Out of descriptors or threads, for now.


def _relay(client: socket.socket, address: str, connect: Connect) -> None:
    with client, suppress(OSError), connect(address) as server:
        for end in (client, server):
            end.settimeout(None)
            end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            # A node that vanished sends no reset; without this its clients would hang on.
            end.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
            for option, value in ((socket.TCP_KEEPIDLE, 5), (socket.TCP_KEEPINTVL, 2), (socket.TCP_KEEPCNT, 3)):
                end.setsockopt(socket.IPPROTO_TCP, option, value)
        replies = in_background(_copy, server, client)
        _copy(client, server)
        replies.join()


def _copy(source: socket.socket, sink: socket.socket) -> None:
    try:
        while data := source.recv(65536):
            sink.sendall(data)
        sink.shutdown(socket.SHUT_WR)
    except OSError:
        for end in (source, sink):
            with suppress(OSError):
                end.shutdown(socket.SHUT_RDWR)
