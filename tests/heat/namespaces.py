"""Boots each server of one cluster from its own user data, in the namespaces that the local driver's nodes get.

This plays the operating system: it writes the files, and runs the units' commands under the local driver's init.
The hub plays the tenant network and the load balancer. An `image` adds the programs, and what a node must be told so as
to leave the host's kernel alone.
"""

import ipaddress
import os
import shlex
import socket
import sys
import threading
from contextlib import suppress
from pathlib import Path

from moorage.drivers.local import privileges, processes, programs
from moorage.drivers.local.layout import ClusterFolder, Mode
from moorage.drivers.local.runtime import daemon, linux, relay
from moorage.drivers.local.runtime.cgroups import Cgroup
from moorage.util.files import last_lines
from tests.heat import units
from tests.heat.iaas import files_of
from tests.support.server import free_port

NETWORK = ipaddress.ip_network("10.0.0.0/24")
_HUB, _HOST = str(NETWORK[1]), str(NETWORK[2])
_BIN = "/opt/moorage/bin"
_FROM_BUSYBOX = ("ping", "arping", "nslookup")


def process(name, *argv, after=(), once=False, probe=None):
    fields = {"env": {}, "stale_files": (), "urgent": False}
    return {"name": name, "argv": argv, "after": after, "once": once, "probe": probe, **fields}


class Namespaces:
    def __init__(self, folder, heat_port, api_port, image):
        """`image(server, files, disk)` changes the files, and returns the programs and more processes."""
        self.folder, self._heat_port, self._api_port, self._image = ClusterFolder(folder), heat_port, api_port, image
        self._members, self._authorities, self._listeners = set(), "", {}
        self._lock = threading.Lock()
        folder.mkdir(parents=True)

    def made(self, item):
        with self._lock:
            if item["kind"] == "Server":
                self._boot(item)
            elif item["kind"] == "FloatingIP":
                self._forward(item)
            elif item["kind"] == "PoolMember":
                self._members.add(item["address"])
                processes.balance(self.folder, self._backends())

    def deleted(self, item):
        with self._lock:
            if item["kind"] == "Server":
                self.power_off(item["name"])
            elif item["kind"] == "FloatingIP":
                self._listeners.pop(item["id"]).shutdown(socket.SHUT_RDWR)
            elif item["kind"] == "PoolMember":
                self._members.discard(item["address"])
                processes.balance(self.folder, self._backends())

    def power_off(self, name):
        Cgroup.load(self.folder.cgroup_record).child(name).destroy()

    def logs(self):
        found = sorted(self.folder.path.glob("nodes/*/disk/var/log/moorage/*.log"))
        return "\n".join(f"--- {path.parents[4].name} {path.name}\n{last_lines(path, 4)}" for path in found)

    def __enter__(self):
        return self

    def __exit__(self, kind, error, _):
        if error:
            error.add_note(self.logs())
        for listener in self._listeners.values():
            listener.shutdown(socket.SHUT_RDWR)
        processes.stop(self.folder.hub_lock)
        Cgroup.load(self.folder.cgroup_record).destroy()
        processes.remove_folder(self.folder.path, Mode.ROOT)

    def _backends(self):
        return processes.Backends(sorted(self._members), self._authorities)

    def _forward(self, floating):
        def connect(_):
            # This moves only the thread of this one connection.
            with open(f"/proc/{daemon.holder(self.folder.hub_lock)}/ns/net") as network:  # noqa: PTH123
                linux.enter(network.fileno())
            return socket.create_connection((floating["fixed_ip_address"], self._api_port), timeout=3)

        def serve(listener):
            with listener, suppress(OSError):
                while True:
                    relay.in_background(relay._relay, listener.accept()[0], "", connect)

        self._listeners[floating["id"]] = socket.create_server((floating["floating_ip_address"], self._api_port))
        relay.in_background(serve, self._listeners[floating["id"]])

    def _start_hub(self, found):
        name, parent = f"moorage-test-{os.getpid()}-{self.folder.path.name}", privileges.detect(None).cgroup_parent
        spec = {
            "folder": str(self.folder.path),
            "port": free_port(),
            "api_port": self._api_port,
            "keep_to_one": False,
            "isolated": True,
            "rootless": False,
            "cgroup": {key: str(path) for key, path in parent.child(name).folders.items()} if parent else None,
            "address": _HUB,
            "host_alias": _HOST,
            "node_range": str(NETWORK),
            "private_ranges": [],
            "egress": False,
            "host_ports": [("127.0.0.1", self._heat_port)],
            "programs": {name: str(program.path) for name, program in found.items()},
        }
        prefix = () if parent else privileges.scope_command(name)
        assert not (error := processes.run("hub", spec, libraries=programs.libraries(found), prefix=prefix)), error

    def _boot(self, server):
        name, files = server["name"], files_of(server["user_data"])
        (self.folder.node_folder(name) / "disk/var/lib/moorage").mkdir(parents=True)
        found, own_processes = self._image(server, files, self.folder.node_folder(name) / "disk")
        self._authorities = next(
            text for path, text in files.items() if path.endswith(("/kubernetes-ca.crt", "/ca.crt"))
        )
        if not daemon.holder(self.folder.hub_lock):
            self._start_hub(found)
        env = processes.environment(programs.libraries(found))
        # Told that it is in a container, Docker loads no AppArmor profile into the host's kernel.
        own_env = env | {"container": "moorage", "PATH": f"{_BIN}:{env['PATH']}", "CURL_HOME": "/etc"}
        files |= {
            "/etc/.curlrc": f"connect-to = 127.0.0.1:{self._heat_port}:{_HOST}:{self._heat_port}\n",
            "/etc/hosts": f"127.0.0.1 localhost\n{server['address']} {name}\n",
            "/etc/hostname": name,
            "/etc/machine-id": server["id"].replace("-", "") + "\n",
            "/etc/passwd": "root:x:0:0::/:/bin/sh\n",
            "/etc/group": "root:x:0:\n",
            # Nothing answers there.
            **dict.fromkeys(("/etc/resolv.conf", "/run/systemd/resolve/resolv.conf"), f"nameserver {_HOST}\n"),
        }
        links = {f"{_BIN}/{key}": str(program.path.resolve()) for key, program in found.items()}
        links |= {f"{_BIN}/{key}": "busybox" for key in _FROM_BUSYBOX} | {f"{_BIN}/iptables": "xtables-nft-multi"}
        links |= {f"/opt/cni/bin/{key}": f"{_BIN}/{key}" for key in found}
        slot = int(server["address"].rpartition(".")[2])
        shared = {processes.PACKAGE, Path(sys.base_prefix).resolve(), processes.PYTHON.parent}
        shared |= {
            item.bundle_folder.parent if item.bundle_folder else item.path.resolve().parent for item in found.values()
        }
        spec = {
            "name": name,
            "folder": str(self.folder.node_folder(name)),
            "cgroup_record": str(self.folder.cgroup_record),
            "isolated": True,
            "rootless": False,
            "cpus": 2,
            "memory": 4 << 30,
            "cpu_weight": 1,
            "slot": slot,
            "address": server["address"],
            "hub_address": _HUB,
            "node_range": str(NETWORK),
            "pod_range": f"192.0.2.{slot}/32",
            "programs": {key: str(program.path) for key, program in found.items()},
            "shared_folders": sorted(map(str, shared)),
            "secrets_folder": "/etc/kubernetes/pki",
            "links": links,
            "files": files,
            "processes": [
                item | {"env": own_env | item["env"]}
                for item in (*own_processes, *(_as_process(*pair) for pair in units.read(files).items()))
            ],
        }
        processes.start_node(self.folder, spec, env, self._backends())


def _as_process(name, unit):
    before, main, after = (shlex.join(unit[key]) for key in ("ExecStartPre", "ExecStart", "ExecStartPost"))
    if unit["Type"] == "oneshot":
        run = " && ".join(filter(None, (main, after)))
    else:
        run = f"{{ MAINPID=$$ {after} & exec {main}; }}"
    script = f"cd {unit['WorkingDirectory']} && {before} && {run}"
    return process(name, "/bin/bash", "-c", script, once=unit["Restart"] == "on-failure") | {"env": unit["env"]}
