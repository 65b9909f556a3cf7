"""Times creates and deletes of real local clusters, beside a bare control plane, and weighs the idle server."""

import argparse
import os
import re
import tempfile
import time
from collections import defaultdict
from pathlib import Path
from statistics import median

from bench import bare
from moorage.binaries.resolver import Binaries
from moorage.client import Client
from moorage.config import settings
from tests.support import host
from tests.support.server import Server

BARE = "bare etcd and kube-apiserver"
MOST_TIMES_BARE = 1.9
MOST_IDLE_MEGABYTES = 160


def create_and_delete(client: Client, masters: int, workers: int) -> tuple[float, float]:
    started = time.monotonic()
    cluster = client.clusters.create("bench", template="k8s-1.34", master_count=masters, node_count=workers)
    created = time.monotonic()
    client.clusters.delete(cluster.uuid)
    return created - started, time.monotonic() - created


def resident_megabytes(pid: int) -> float:
    match = re.search(r"VmRSS:\s+(\d+) kB", Path(f"/proc/{pid}/status").read_text())
    assert match
    return int(match[1]) * 1024 / 1e6


def idle_cluster(server: Server, client: Client, seconds: float = 20) -> str:
    """Its processes' proportional set size, and their share of a processor. The server is not counted."""

    def total(file: str, pattern: str) -> int:
        texts = (path.read_text() for pid in cgroup.pids() for path in Path(f"/proc/{pid}").glob(file))
        return sum(int(number) for text in texts for number in re.findall(pattern, text))

    cgroup = host.cgroup_of(server, cluster := client.clusters.create("idle", template="k8s-1.34"))
    time.sleep(10)
    before = total("task/*/schedstat", r"^\d+")
    time.sleep(seconds)
    share = (total("task/*/schedstat", r"^\d+") - before) / 1e9 / seconds
    own, whole = (total("smaps_rollup", rf"\n{name}: +(\d+)") >> 10 for name in ("Pss_Anon", "Pss"))
    client.clusters.delete(cluster.uuid)
    return f"{own} MiB, or {whole} MiB with its programs' files, and {share:.1%} of a core (targets: 600 MiB and 5%)"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=7)
    parser.add_argument("--shapes", nargs="+", default=["1+1", "1+3", "3+3"], metavar="MASTERS+WORKERS")
    arguments = parser.parse_args()
    binaries = Binaries.from_settings(settings.load())
    seconds: dict[str, list[float]] = defaultdict(list)
    with tempfile.TemporaryDirectory() as folder, Server(Path(folder)) as server, server.start().client() as client:
        idle = {"new": resident_megabytes(server.process.pid)}
        create_and_delete(client, 1, 1)  # Fills the caches.
        # The kinds take turns, so that a change in the machine's load touches them all alike.
        for _ in range(arguments.rounds):
            seconds[BARE].append(bare.seconds_until_ready(binaries))
            for shape in arguments.shapes:
                create, delete = create_and_delete(client, *map(int, shape.split("+")))
                seconds[f"create {shape}"].append(create)
                seconds[f"delete {shape}"].append(delete)
        print(f"idle 1+1 cluster: {idle_cluster(server, client)}")
        idle["after all the rounds"] = resident_megabytes(server.process.pid)
    print(f"{arguments.rounds} rounds on {os.cpu_count()} cores\n{'':30}median   range          times bare")
    for name, values in seconds.items():
        ratio = median(values) / median(seconds[BARE])
        target = f"  (target: at most {MOST_TIMES_BARE})" if name == "create 1+1" else ""
        print(f"{name:30}{median(values):5.2f} s  {min(values):5.2f} - {max(values):5.2f}  {ratio:4.2f}{target}")
    for moment, megabytes in idle.items():
        print(f"idle server, {moment}: {megabytes:.0f} MB resident (target: under {MOST_IDLE_MEGABYTES})")


if __name__ == "__main__":
    main()
