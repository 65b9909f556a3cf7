"""What crosses the edge of a cluster's network, beside its API: ports and load balancers in; DNS and registries out."""

import json
import os
import re
import ssl
import threading
from collections.abc import Callable
from contextlib import ExitStack, suppress
from functools import partial
from pathlib import Path

from moorage.drivers.local.runtime import daemon, relay
from moorage.drivers.local.runtime.daemon import Spec
from moorage.drivers.local.runtime.forwarding import Address, Forward, NewSocket, own_socket
from moorage.drivers.local.runtime.kube import Api
from moorage.drivers.local.runtime.load_balancers import LoadBalancers

PORTS_FILE = "ports.json"
"""The ports that the hub has open. A hub of the first release writes none, and takes none of this module's requests."""
Port = tuple[str, str, int, int]
"""The protocol, the host's address and port, and the nodes' port."""


class Edge:
    def __init__(self, spec: Spec, on_host: NewSocket) -> None:
        self._spec, self._on_host, self._lock = spec, on_host, threading.Lock()
        self._ports: dict[Port, Forward] = {}
        self._relays: dict[int, Forward] = {}
        self._api: Api | None = None
        self.take({"host_ports": spec["host_ports"], "ports": []})
        for protocol in ("udp", "tcp") if spec["egress"] else ():
            Forward(protocol, (spec["host_alias"], 53), _host_resolvers, own_socket, on_host)

    def take(self, request: Spec) -> None:
        """Raises OSError if a port cannot be had, and then keeps the ones of before."""
        with self._lock:
            for host, port in (item for item in request.get("host_ports", ()) if item[1] not in self._relays):
                target = [(host.replace("localhost", "127.0.0.1").replace("::1", "127.0.0.1"), port)].copy
                self._relays[port] = Forward("tcp", (self._spec["host_alias"], port), target, own_socket, self._on_host)
            if request.get("credential"):
                self._log_in(request["authorities"], request["credential"])
            if "ports" in request:
                self._open([tuple(item) for item in request["ports"]])

    def _open(self, wanted: list[Port]) -> None:
        def open_one(port: Port) -> None:
            targets = partial(self._nodes, port[3])
            self._ports[port] = Forward(port[0], port[1:3], targets, self._on_host, own_socket)

        def close_one(port: Port) -> None:
            self._ports.pop(port).close()

        def do(change: Callable[[Port], None], back: Callable[[Port], None], port: Port) -> None:
            try:
                change(port)
            except OSError as error:
                raise OSError(f"the host refuses {port[1]}:{port[2]} ({error.strerror})") from None
            undoing.callback(back, port)

        with ExitStack() as undoing:
            for port in self._ports.keys() - wanted:
                do(close_one, open_one, port)
            for port in set(wanted) - self._ports.keys():
                do(open_one, close_one, port)
            undoing.pop_all()
        Path(f"{PORTS_FILE}.new").write_text(json.dumps(wanted))
        Path(f"{PORTS_FILE}.new").replace(PORTS_FILE)

    def _nodes(self, port: int) -> list[Address]:
        """Any has a Service's node port, but a pod's host port is on one alone."""
        found = []
        for path in Path("nodes").glob("*/node.json"):
            with suppress(OSError, ValueError):
                record = json.loads(path.read_bytes())
                if record["stage"] == "member" and daemon.holder(path.with_name("node.lock")):
                    found.append((record["role"] == "master", record["slot"]))
        return [(f"{self._spec['address'].rpartition('.')[0]}.{slot}", port) for _, slot in sorted(found)]

    def _log_in(self, authorities: str, credential: str) -> None:
        """Each request brings a new certificate, and certificates are renewed by starting nodes."""
        tls = ssl.create_default_context(cadata=authorities)
        with os.fdopen(os.memfd_create("key"), "w") as file:
            print(credential, file=file, flush=True)
            tls.load_cert_chain(f"/proc/self/fd/{file.fileno()}")
        if self._api:
            self._api.tls = tls
            return
        self._api, port = Api(f"{self._spec['address']}:{self._spec['api_port']}", tls), self._spec["port"]
        relay.in_background(LoadBalancers(self._api, f"127.{port >> 8}.{port & 255}", self._on_host).run)


def _host_resolvers() -> list[Address]:
    """Read each time, since a laptop changes networks. They may be on loopback, as in WSL."""
    with suppress(OSError):
        found = re.findall(r"(?m)^nameserver\s+([0-9.]+)\s*$", Path("/etc/resolv.conf").read_text(errors="replace"))
        return [(server, 53) for server in found or ["127.0.0.1"]]
    return []
