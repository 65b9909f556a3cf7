"""Times upgrades of real local clusters from 1.33 to 1.34, while one client calls a Service and one writes."""

import argparse
import tempfile
import time
from pathlib import Path
from statistics import median
from typing import NamedTuple

from tests.support import traffic
from tests.support.kubectl import Kubectl
from tests.support.server import Server

MOST_SECONDS = 30


class Round(NamedTuple):
    create: float
    upgrade: float
    calls: int
    failed_calls: int
    failed_writes: int
    lost_writes: int
    longest_gap: float


def measure(server: Server, masters: int, workers: int, batch: int) -> Round:
    with server.client() as client:
        started = time.monotonic()
        cluster = client.clusters.create("bench", template="k8s-1.33", master_count=masters, node_count=workers)
        create = time.monotonic() - started
        kubectl = Kubectl(server, "bench")
        traffic.start_service(kubectl, replicas=workers)
        with traffic.Caller(server, cluster, 0.05) as caller, traffic.Writer(server, cluster, "bench", 0.1) as writer:
            started = time.monotonic()
            client.clusters.upgrade("bench", "k8s-1.34", max_batch_size=batch)
            upgrade = time.monotonic() - started
        for failure in caller.failures:
            print(f"A call failed at {failure}")
        lost, failed = len(writer.lost(kubectl)), len(caller.failures)
        client.clusters.delete("bench")
    return Round(create, upgrade, caller.answered + failed, failed, writer.failed, lost, writer.longest_gap)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--shapes", nargs="+", default=["1+2", "3+3"], metavar="MASTERS+WORKERS")
    arguments = parser.parse_args()
    print(f"Medians of {arguments.rounds} rounds; counts are totals. The target for 1+2 is under {MOST_SECONDS} s.")
    print("shape  batch  upgrade  times a create  calls failed  writes failed, lost  longest API gap")
    with tempfile.TemporaryDirectory() as folder, Server(Path(folder)) as server:
        with server.start().client() as client:
            for template in ("k8s-1.33", "k8s-1.34"):  # Fills the caches.
                client.clusters.delete(client.clusters.create("warm", template=template, node_count=0).uuid)
        for shape in arguments.shapes:
            for batch in (1, 3):
                masters, workers = map(int, shape.split("+"))
                rounds = [measure(server, masters, workers, batch) for _ in range(arguments.rounds)]
                total = Round(*map(sum, zip(*rounds, strict=True)))
                print(
                    f"{shape:7}{batch:<7}{median(item.upgrade for item in rounds):5.1f} s  "
                    f"{median(item.upgrade / item.create for item in rounds):<16.1f}"
                    f"{f'{total.failed_calls} of {total.calls}':14}{f'{total.failed_writes}, {total.lost_writes}':21}"
                    f"{max(item.longest_gap for item in rounds):.1f} s",
                    flush=True,
                )


if __name__ == "__main__":
    main()
