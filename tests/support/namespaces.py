"""A cloud's servers, in the namespaces that the local driver's nodes get. The hub plays the tenant network."""

import ipaddress
import json
import os
import platform
import subprocess
import sys
from pathlib import Path

from moorage.drivers.local import privileges, processes, programs
from moorage.drivers.local.layout import ClusterFolder, Mode
from moorage.drivers.local.runtime import daemon
from moorage.drivers.local.runtime.cgroups import Cgroup
from moorage.util.files import last_lines
from tests.support import archives, host
from tests.support.server import free_port

NETWORK = ipaddress.ip_network("10.0.0.0/24")
HUB, HOST = str(NETWORK[1]), str(NETWORK[2])
BIN = "/opt/moorage/bin"
# What a node's programs must be told, so as to leave the host's kernel alone.
KUBELET = {
    "cgroupDriver": "cgroupfs",
    "failSwapOn": False,
    "oomScoreAdj": 0,
    "makeIPTablesUtilChains": False,
    "protectKernelDefaults": True,
    "imageGCHighThresholdPercent": 100,
    "evictionHard": {"memory.available": "100Mi"},
}
KUBE_PROXY = {
    "conntrack": {"maxPerCore": 0, "min": 0, "tcpEstablishedTimeout": "0s", "tcpCloseWaitTimeout": "0s"},
    "oomScoreAdj": 0,
}
NO_PLUG_INS = json.dumps(["io.containerd.internal.v1.opt", "io.containerd.snapshotter.v1.aufs"])
CONTAINERD = 'restrict_oom_score_adj = true\ndisable_apparmor = true\ncontainerd.snapshotter = "{snapshotter}"\n'
_FROM_BUSYBOX = ("ping", "arping", "nslookup")


def process(name, *argv, after=(), once=False, probe=None):
    fields = {"env": {}, "stale_files": (), "urgent": False}
    return {"name": name, "argv": argv, "after": after, "once": once, "probe": probe, **fields}


def kubernetes_programs(minor):
    return host.binaries().fetch(programs.needed(Mode.ROOT, egress=False), minor, lambda *_: None)


def image_archive(names, files, **config):
    layer = archives.tar(files)
    described = {
        "architecture": {"x86_64": "amd64", "aarch64": "arm64"}[platform.machine()],
        "os": "linux",
        "config": config,
        "rootfs": {"type": "layers", "diff_ids": [archives.digest(layer)]},
    }
    listing = [{"Config": "config.json", "RepoTags": names, "Layers": ["one/layer.tar"]}]
    return archives.tar({"config.json": described, "one/layer.tar": layer, "manifest.json": listing})


def folders_of(found):
    """Those that hold the programs, and all that they need."""
    return {item.bundle_folder.parent if item.bundle_folder else item.path.resolve().parent for item in found.values()}


class Namespaces:
    def __init__(self, folder, api_port=6443, host_ports=()):
        """Nodes reach the `host_ports` of this machine's loopback at HOST."""
        self.folder, self.api_port, self.host_ports = ClusterFolder(folder), api_port, host_ports
        self.backends = processes.Backends([], "")
        self._links = {}
        self.lent = set()
        """More of this machine's folders that nodes can read."""
        folder.mkdir(parents=True)

    @property
    def hub(self):
        """Its process, once a node has been started."""
        return daemon.holder(self.folder.hub_lock)

    def disk(self, name):
        (path := self.folder.node_folder(name) / "disk").mkdir(parents=True, exist_ok=True)
        return path

    def power_off(self, name):
        Cgroup.load(self.folder.cgroup_record).child(name).destroy()
        # While its sockets linger, the kernel keeps its network, which would still answer a ping.
        if link := self._links.pop(name, None):
            inside = ["nsenter", f"--net=/proc/{self.hub}/ns/net"]
            subprocess.run([*inside, "ip", "link", "delete", link], capture_output=True, check=False)

    def logs(self):
        found = sorted(self.folder.path.glob("nodes/*/disk/var/log/moorage/*.log"))
        return "\n".join(f"--- {path.parents[4].name} {path.name}\n{last_lines(path, 4)}" for path in found)

    def __enter__(self):
        return self

    def __exit__(self, kind, error, _):
        if error:
            error.add_note(self.logs())
        processes.stop(self.folder.hub_lock)
        Cgroup.load(self.folder.cgroup_record).destroy()
        processes.remove_folder(self.folder.path, Mode.ROOT)

    def _start_hub(self, found):
        name, parent = f"moorage-test-{os.getpid()}-{self.folder.path.name}", privileges.detect(None).cgroup_parent
        spec = {
            "folder": str(self.folder.path),
            "port": free_port(),
            "api_port": self.api_port,
            "keep_to_one": False,
            "isolated": True,
            "rootless": False,
            "cgroup": {key: str(path) for key, path in parent.child(name).folders.items()} if parent else None,
            "address": HUB,
            "host_alias": HOST,
            "node_range": str(NETWORK),
            "private_ranges": [],
            "egress": False,
            "host_ports": [("127.0.0.1", port) for port in self.host_ports],
            "programs": {name: str(program.path) for name, program in found.items()},
        }
        prefix = () if parent else privileges.scope_command(name)
        assert not (error := processes.run("hub", spec, libraries=programs.libraries(found), prefix=prefix)), error

    def boot(self, server, files, found, own_processes):
        """`server` has a name, an id and an address; `found` are its programs."""
        name = server["name"]
        if not self.hub:
            self._start_hub(found)
        env = processes.environment(programs.libraries(found))
        # Told that it is in a container, Docker loads no AppArmor profile into the host's kernel.
        own_env = env | {"container": "moorage", "PATH": f"{BIN}:{env['PATH']}", "CURL_HOME": "/etc"}
        files |= {
            "/etc/.curlrc": "".join(f"connect-to = 127.0.0.1:{port}:{HOST}:{port}\n" for port in self.host_ports),
            "/etc/hosts": f"127.0.0.1 localhost\n{server['address']} {name}\n",
            "/etc/hostname": name,
            "/etc/machine-id": server["id"].replace("-", "") + "\n",
            "/etc/passwd": "root:x:0:0::/:/bin/sh\n",
            "/etc/group": "root:x:0:\n",
            # Nothing answers there.
            **dict.fromkeys(("/etc/resolv.conf", "/run/systemd/resolve/resolv.conf"), f"nameserver {HOST}\n"),
        }
        links = {f"{BIN}/{key}": str(program.path.resolve()) for key, program in found.items()}
        links |= {f"{BIN}/{key}": "busybox" for key in _FROM_BUSYBOX} | {f"{BIN}/iptables": "xtables-nft-multi"}
        links |= {f"/opt/cni/bin/{key}": f"{BIN}/{key}" for key in found}
        slot = int(server["address"].rpartition(".")[2])
        self._links[name] = f"node{slot}"
        shared = {processes.PACKAGE, Path(sys.base_prefix).resolve(), processes.PYTHON.parent, *folders_of(found)}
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
            "hub_address": HUB,
            "node_range": str(NETWORK),
            "pod_range": f"192.0.2.{slot}/32",
            "programs": {key: str(program.path) for key, program in found.items()},
            "shared_folders": sorted(map(str, shared | self.lent)),
            "secrets_folder": "/etc/kubernetes/pki",
            "links": links,
            "files": files,
            "processes": [item | {"env": own_env | item["env"]} for item in own_processes],
        }
        processes.start_node(self.folder, spec, env, self.backends)
