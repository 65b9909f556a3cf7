"""Boots each server of one cluster from its own user data.

This plays the operating system: it writes the files, and runs the units' commands under the local driver's init.
The hub plays the load balancer too. An `image` adds the programs.
"""

import shlex
import socket
import threading
from contextlib import suppress

from moorage.drivers.local import processes
from moorage.drivers.local.runtime import linux, relay
from tests.heat import units
from tests.heat.agent import files_of
from tests.support.namespaces import Namespaces, process


class Nodes(Namespaces):
    def __init__(self, folder, api_port, host_ports, image):
        """`image(server, files, disk)` changes the files, and returns the programs and more processes."""
        super().__init__(folder, api_port, host_ports)
        self._image, self._listeners, self._lock = image, {}, threading.Lock()

    def made(self, item):
        with self._lock:
            if item["kind"] == "Server":
                self._boot(item)
            elif item["kind"] == "FloatingIP":
                self._forward(item)
            elif item["kind"] == "PoolMember":
                self.backends.api_servers.append(item["address"])
                processes.balance(self.folder, self.backends)

    def deleted(self, item):
        with self._lock:
            if item["kind"] == "Server":
                self.power_off(item["name"])
            elif item["kind"] == "FloatingIP":
                self._listeners.pop(item["id"]).shutdown(socket.SHUT_RDWR)
            elif item["kind"] == "PoolMember":
                self.backends.api_servers.remove(item["address"])
                processes.balance(self.folder, self.backends)

    def __exit__(self, *error):
        for listener in self._listeners.values():
            listener.shutdown(socket.SHUT_RDWR)
        super().__exit__(*error)

    def _forward(self, floating):
        def connect(_):
            # This moves only the thread of this one connection.
            with open(f"/proc/{self.hub}/ns/net") as network:  # noqa: PTH123
                linux.enter(network.fileno())
            return socket.create_connection((floating["fixed_ip_address"], self.api_port), timeout=3)

        def serve(listener):
            with listener, suppress(OSError):
                while True:
                    relay.in_background(relay._relay, listener.accept()[0], "", connect)

        self._listeners[floating["id"]] = socket.create_server((floating["floating_ip_address"], self.api_port))
        relay.in_background(serve, self._listeners[floating["id"]])

    def _boot(self, server):
        files, disk = files_of(server["user_data"]), self.disk(server["name"])
        (disk / "var/lib/moorage").mkdir(parents=True)
        found, own = self._image(server, files, disk)
        cas = next(text for path, text in files.items() if path.endswith(("/kubernetes-ca.crt", "/ca.crt")))
        self.backends = self.backends._replace(authorities=cas)
        self.boot(server, files, found, [*own, *(_as_process(*pair) for pair in units.read(files).items())])


def _as_process(name, unit):
    before, main, after = (shlex.join(unit[key]) for key in ("ExecStartPre", "ExecStart", "ExecStartPost"))
    if unit["Type"] == "oneshot":
        run = " && ".join(filter(None, (main, after)))
    else:
        run = f"{{ MAINPID=$$ {after} & exec {main}; }}"
    script = f"cd {unit['WorkingDirectory']} && {before} && {run}"
    return process(name, "/bin/bash", "-c", script, once=unit["Restart"] == "on-failure") | {"env": unit["env"]}
