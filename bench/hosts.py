"""Times creates on hosts in namespaces, beside a local create. It needs what `make test-hosts` needs."""

import argparse
import tempfile
import time
from collections import defaultdict
from pathlib import Path
from statistics import median

from tests.hosts.rack import Rack
from tests.support.namespaces import kubernetes_programs
from tests.support.server import Server

SHAPES = {"local 1+1": ("k8s-1.34", 1), "hosts 1+1": ("hosts-k8s-1.34", 1), "hosts 1+4": ("hosts-k8s-1.34", 4)}
TARGETS = (("hosts 1+1", "local 1+1", 3), ("hosts 1+4", "hosts 1+1", 1.5))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=3)
    rounds, seconds = parser.parse_args().rounds, defaultdict(list)
    kubernetes_programs("1.34")  # The rack has no way out.
    with (
        tempfile.TemporaryDirectory() as folder,
        Rack(Path(folder, "rack")) as rack,
        rack.machines(5) as machines,
        Server(Path(folder), health_seconds=1) as server,
        server.start().client() as client,
    ):
        for machine in machines:
            client.hosts.add(machine.login)
        for _ in range(rounds):
            for name, (template, workers) in SHAPES.items():
                started = time.monotonic()
                client.clusters.create("bench", template=template, node_count=workers)
                seconds[name].append(time.monotonic() - started)
                print(f"{name}: {seconds[name][-1]:.1f} s", flush=True)
                client.clusters.delete("bench")
        client.clusters.create("settled", template="hosts-k8s-1.34")
        time.sleep(3)
        before = sum(machine.logins() for machine in machines)
        time.sleep(10)
        sessions = sum(machine.logins() for machine in machines) - before
    for name, other, most in TARGETS:
        ours, theirs = median(seconds[name]), median(seconds[other])
        print(f"{name}: {ours:.1f} s, {ours / theirs:.2f} times {other} at {theirs:.1f} s (target: at most {most})")
    print(f"SSH sessions in 10 s of health checks: {sessions} (target: 0)")


if __name__ == "__main__":
    main()
