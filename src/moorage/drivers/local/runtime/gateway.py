"""The hub's other half, which stays in the host's network. It runs slirp4netns, and makes sockets for the hub."""

import os
import socket
import subprocess
import threading
import time

from moorage.drivers.local.runtime import forwarding, linux, relay
from moorage.drivers.local.runtime.daemon import Spec


class Gateway:
    def __init__(self, spec: Spec) -> None:
        """Forks it. Call it before leaving the host's namespaces, and `open_up` afterwards."""
        self._channel, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
        self._lock, hub = threading.Lock(), os.getpid()
        if os.fork():
            theirs.close()
            return
        try:
            self._channel.close()
            linux.die_with_parent()
            _serve(spec, hub, theirs)
        except OSError as error:
            theirs.sendall(str(error).encode())
        finally:
            os._exit(1)

    def open_up(self) -> None:
        self._channel.sendall(b"go")
        if (answer := self._channel.recv(4096).decode()) != "ok":
            raise OSError(answer or "the gateway died as it started")

    def new_socket(self, protocol: str) -> socket.socket:
        """A socket stays in the network that it was made in."""
        with self._lock:
            self._channel.sendall(protocol.encode())
            _, descriptors, _, _ = socket.recv_fds(self._channel, 16, 1)
        if not descriptors:
            raise OSError("the gateway has gone")
        os.set_inheritable(descriptors[0], False)
        return socket.socket(fileno=descriptors[0])


def _serve(spec: Spec, hub: int, channel: socket.socket) -> None:
    if not channel.recv(16):
        return
    if spec["egress"]:
        relay.in_background(_keep_running, _start_slirp(spec, hub), spec, hub)
    channel.sendall(b"ok")
    while protocol := channel.recv(16):
        with forwarding.own_socket(protocol.decode()) as made:
            socket.send_fds(channel, [b"ok"], [made.fileno()])


def _keep_running(slirp: subprocess.Popen[bytes], spec: Spec, hub: int) -> None:
    while True:
        slirp.wait()
        time.sleep(1)
        slirp = _start_slirp(spec, hub)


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
