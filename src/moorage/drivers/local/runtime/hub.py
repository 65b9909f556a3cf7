"""One per cluster: owns its network, balances its API servers, and starts its nodes.

The hub binds a loopback port on the host and then leaves for a network namespace of its own, so the
host gets no interface, route or firewall rule. Nodes are its children because only so can they, without
root, share its user namespace and its delegated cgroup.
"""

import json
import os
import resource
import socket
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from moorage.drivers.local.runtime import daemon, linux, relay, user_namespace
from moorage.drivers.local.runtime.balancer import Balancer, Failover
from moorage.drivers.local.runtime.cgroups import Cgroup
from moorage.drivers.local.runtime.daemon import Spec
from moorage.drivers.local.runtime.edge import Edge
from moorage.drivers.local.runtime.gateway import Gateway

BRIDGE = "hub0"


def run(spec: Spec) -> None:
    folder = Path(spec["folder"])
    daemon.launch(folder / "hub.lock", folder / "hub.log", lambda: _join_cgroup(spec), lambda: _start(spec))


def _join_cgroup(spec: Spec) -> None:
    if not spec["isolated"]:
        return
    record = Path(spec["folder"], "cgroups.json")
    # Nodes that outlived their hub have lost their network with it.
    Cgroup.load(record).destroy()
    folders = spec["cgroup"]
    cgroup = Cgroup({key: Path(path) for key, path in folders.items()}) if folders else Cgroup.own()
    cgroup.save(record)
    cgroup.create()
    cgroup.child("hub").create()
    cgroup.child("hub").join()
    cgroup.hand_down_controllers()
    cgroup.child("hub").favour(8)


def _start(spec: Spec) -> Callable[[], None]:
    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (min(most_files, 1 << 20), most_files))
    os.chdir(spec["folder"])  # A socket's path may have only 107 bytes.
    try:
        listeners = [socket.create_server(("127.0.0.1", spec["port"]), backlog=512)]
    except OSError as error:
        raise OSError(f"port {spec['port']}, for the cluster's API, is taken by another program") from error
    edge = None
    if spec["isolated"]:
        gateway = Gateway(spec)
        if spec["rootless"]:
            user_namespace.enter()
        linux.unshare(linux.NEW_NET)
        _build_network(spec)
        gateway.open_up()
        edge = Edge(spec, gateway.new_socket)
        listeners.append(socket.create_server((spec["address"], spec["api_port"]), backlog=512))
    balancer = Failover(spec["api_port"]) if spec["keep_to_one"] else Balancer(spec["api_port"])
    for listener in listeners:
        relay.in_background(relay.serve, listener, balancer.connect)
    Path("hub.sock").unlink(missing_ok=True)
    control = socket.create_server("hub.sock", family=socket.AF_UNIX)

    def serve() -> None:
        while True:
            relay.in_background(_answer, control.accept()[0], balancer, edge)

    return serve


def _build_network(spec: Spec) -> None:
    linux.set_network_option("ipv4/ip_forward", 1)
    for scope in ("all", "default"):
        linux.set_network_option(f"ipv4/conf/{scope}/send_redirects", 0)
    with suppress(FileNotFoundError):
        linux.set_network_option("bridge/bridge-nf-call-iptables", 0)
    prefix = spec["node_range"].partition("/")[2]
    daemon.run_batch(
        [spec["programs"]["ip"], "-batch", "-"],
        [
            "link set lo up",
            f"link add {BRIDGE} address 02:6d:00:00:00:01 type bridge",
            f"address add {spec['address']}/{prefix} dev {BRIDGE}",
            f"address add {spec['host_alias']}/{prefix} dev {BRIDGE}",
            f"link set {BRIDGE} up",
            # The cluster's own addresses never leave by the default route.
            *(f"route add unreachable {cidr}" for cidr in spec["private_ranges"]),
        ],
    )
    if spec["egress"]:
        daemon.run_batch(
            [spec["programs"]["nft"], "-f", "-"],
            [
                "add table ip hub",
                "add chain ip hub out { type nat hook postrouting priority srcnat; }",
                'add rule ip hub out oifname "tap0" masquerade',
            ],
        )


def _answer(connection: socket.socket, balancer: Balancer | Failover, edge: Edge | None) -> None:
    """One line of JSON each way: the API servers to balance, what `Edge` takes, a command to run in our namespaces."""
    with suppress(OSError, ValueError), connection, connection.makefile("rw") as stream:
        request, error = json.loads(stream.readline()), None
        if "api_servers" in request:
            balancer.set_servers(request["api_servers"], request["authorities"])
        try:
            if edge:
                edge.take(request)
        except OSError as refusal:
            error = str(refusal)
        if "argv" in request and not error:
            error = daemon.complaint(request["argv"], request["input"], request["env"])
        stream.write(json.dumps({"error": error}) + "\n")


if __name__ == "__main__":
    daemon.main(run)
