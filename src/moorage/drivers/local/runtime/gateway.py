"""The hub's other half, which stays in the host's network: a cluster's only egress.

It relays the few loopback ports that the template names, and runs slirp4netns for all else.
"""

import os
import socket
import subprocess
import time
from functools import partial

from moorage.drivers.local.runtime import linux, relay
from moorage.drivers.local.runtime.daemon import Spec


def start(spec: Spec) -> socket.socket:
    """Fork the gateway. Call it before leaving the host's namespaces, and `open_up` afterwards."""
    ours, theirs = socket.socketpair()
    hub = os.getpid()
    if os.fork():
        theirs.close()
        return ours
    try:
        ours.close()
        linux.die_with_parent()
        _serve(spec, hub, theirs)
    except OSError as error:
        theirs.sendall(str(error).encode())
    finally:
        os._exit(1)


def open_up(gateway: socket.socket, spec: Spec) -> None:
    listeners = [socket.create_server((spec["host_alias"], port)) for _, port in spec["host_ports"]]
    socket.send_fds(gateway, [b"go"], [listener.fileno() for listener in listeners])
    answer = gateway.recv(4096).decode()
    if answer != "ok":
        raise OSError(answer or "the gateway died as it started")


def _serve(spec: Spec, hub: int, channel: socket.socket) -> None:
    message, descriptors, _, _ = socket.recv_fds(channel, 2, 16)
    if not message:
        return
    for descriptor, (host, port) in zip(descriptors, spec["host_ports"], strict=True):
        relay.in_background(relay.serve, socket.socket(fileno=descriptor), partial(_connect, host, port))
    slirp = _start_slirp(spec, hub) if spec["egress"] else None
    channel.sendall(b"ok")
    while slirp:
        slirp.wait()
        time.sleep(1)
        slirp = _start_slirp(spec, hub)
    channel.recv(1)


def _connect(host: str, port: int, _client: str) -> socket.socket:
    return socket.create_connection((host, port), timeout=5)


def _start_slirp(spec: Spec, hub: int) -> subprocess.Popen[bytes]:
    ready_read, ready_write = os.pipe()
    options = ["--configure", "--mtu=65520", "--enable-sandbox", "--enable-seccomp", "--disable-host-loopback"]
    process = subprocess.Popen(
        [spec["programs"]["slirp4netns"], *options, f"--ready-fd={ready_write}", str(hub), "tap0"],
        pass_fds=[ready_write],
    )
    os.close(ready_write)
    with os.fdopen(ready_read, "rb") as ready:
        if not ready.read(1):
            raise OSError("slirp4netns did not start; to go without egress, set MOORAGE_LOCAL_EGRESS=false")
    return process
