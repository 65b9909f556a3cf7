"""The server's socket."""

import errno
import socket

from moorage.model.errors import MoorageError

_WILDCARDS = {"0.0.0.0": "127.0.0.1", "::": "::1"}


def listen(host: str, port: int) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host, port), family=family, backlog=1024)
    except OSError as error:
        if error.errno == errno.EADDRINUSE:
            raise MoorageError(
                f"Port {port} on {host} is taken by another program; stop it, or choose another with MOORAGE_PORT"
            ) from error
        raise MoorageError(f"Cannot listen on {host}, port {port}: {error.strerror}; see MOORAGE_HOST") from error
    # Connections inherit this. Without it each reply waits 40 ms for the client to acknowledge its header.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def url_for(host: str, port: int, *, tls: bool = False) -> str:
    """Where a client on this machine reaches the server."""
    host = _WILDCARDS.get(host, host)
    return f"{'https' if tls else 'http'}://{f'[{host}]' if ':' in host else host}:{port}"
