"""Boots one node: its network link, cgroup, namespaces and files, and then its init. The hub runs this."""

import os
import socket
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from moorage.drivers.local.runtime import daemon, filesystem, linux
from moorage.drivers.local.runtime.cgroups import Cgroup
from moorage.drivers.local.runtime.daemon import Spec
from moorage.drivers.local.runtime.init import LOG_FOLDER, STATUS_FILE, Init


def run(spec: Spec) -> None:
    folder = Path(spec["folder"])
    logs = folder / "disk" / LOG_FOLDER
    logs.mkdir(parents=True, exist_ok=True)
    cgroup = Cgroup.load(Path(spec["cgroup_record"])).child(spec["name"])

    def prepare() -> None:
        (logs / STATUS_FILE).unlink(missing_ok=True)
        if spec["isolated"]:
            cgroup.destroy()
            _connect_to_hub(spec)
            _enter_cgroup(cgroup, spec)
            linux.unshare(linux.NEW_MOUNTS | linux.NEW_UTS | linux.NEW_IPC | linux.NEW_PID)

    def start() -> Callable[[], None]:
        os.chdir(folder / "disk")
        if spec["isolated"]:
            socket.sethostname(spec["name"])
            filesystem.enter(folder / "disk", spec, cgroup)
        filesystem.write_files(spec)
        return Init(spec["processes"], Path.cwd() / LOG_FOLDER).run

    daemon.launch(folder / "node.lock", logs / "init.log", prepare, start)


def _connect_to_hub(spec: Spec) -> None:
    ip = [spec["programs"]["ip"], "-batch", "-"]
    link, address = f"node{spec['slot']}", spec["address"]
    # The kernel removes the link of a stopped node in its own time.
    with suppress(OSError):
        socket.if_nametoindex(link)
        daemon.run_batch(ip, [f"link delete {link}"])
    hub_network = os.open("/proc/self/ns/net", os.O_RDONLY)
    linux.unshare(linux.NEW_NET)
    linux.set_network_option("ipv4/ip_forward", 1)
    daemon.run_batch(
        ip,
        [
            "link set lo up",
            # A fixed hardware address keeps the neighbours' tables right across a restart.
            f"link add eth0 address 02:6d:00:00:01:{spec['slot']:02x} type veth peer name {link} netns {os.getppid()}",
            f"address add {address}/{spec['node_range'].partition('/')[2]} dev eth0",
            "link set eth0 up",
            f"route add default via {spec['hub_address']}",
            f"route add unreachable {spec['pod_range']}",
        ],
    )
    daemon.run_batch(
        ip,
        [f"link set {link} master hub0 up", f"route replace {spec['pod_range']} via {address}"],
        before=lambda: linux.enter(hub_network),
    )
    os.close(hub_network)


def _enter_cgroup(cgroup: Cgroup, spec: Spec) -> None:
    cgroup.create()
    cgroup.limit(spec["cpus"], spec["memory"])
    cgroup.favour(spec["cpu_weight"])
    cgroup.join()
    linux.unshare(linux.NEW_CGROUP)
    if cgroup.unified_folder:
        cgroup.child("init").create()
        cgroup.child("init").join()
        cgroup.hand_down_controllers()


if __name__ == "__main__":
    daemon.main(run)
