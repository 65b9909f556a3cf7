"""Times the start of a stopped local cluster, and a restore of 100 MB, beside a create; and weighs a snapshot."""

import argparse
import base64
import os
import re
import tempfile
import time
from collections import defaultdict
from pathlib import Path
from statistics import median

from tests.support.kubectl import Kubectl
from tests.support.server import Server

TARGETS = {"start": "under 1", "restore": "at most 2"}


def peak_megabytes(pid: int) -> float:
    return int(re.findall(r"VmHWM:\s+(\d+)", Path(f"/proc/{pid}/status").read_text())[0]) * 1024 / 1e6


def fill(kubectl: Kubectl, folder: Path, megabytes: int) -> None:
    """With data that does not compress."""
    for number in range(megabytes):
        (folder / "data").write_bytes(base64.b64encode(os.urandom(750_000)))
        kubectl("create", "configmap", f"filler-{number}", f"--from-file={folder / 'data'}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=5)
    rounds, seconds = parser.parse_args().rounds, defaultdict(list)

    def timed(name, call, *arguments, **options):
        started = time.monotonic()
        result = call(*arguments, **options)
        seconds[name].append(time.monotonic() - started)
        return result

    with tempfile.TemporaryDirectory() as folder, Server(Path(folder)) as server, server.start().client() as client:
        for number in range(rounds):
            timed("create", client.clusters.create, "bench", template="k8s-1.34")
            timed("stop", client.clusters.stop, "bench")
            timed("start", client.clusters.start, "bench")
            if number < rounds - 1:
                client.clusters.delete("bench")
        fill(Kubectl(server, "bench"), Path(folder), 100)
        Path(f"/proc/{server.process.pid}/clear_refs").write_text("5")  # The peak starts again from now.
        before = peak_megabytes(server.process.pid)
        snapshot = timed("snapshot", client.snapshots.create, "bench")
        client.snapshots.download("bench", snapshot.id, Path(folder, "saved.db"))
        grown = peak_megabytes(server.process.pid) - before
        for _ in range(rounds):
            timed("restore", client.snapshots.restore, "bench", snapshot.id)
    print(f"{rounds} rounds of 1+1 on {os.cpu_count()} cores\n{'':10}median   range          times a create")
    for name, values in seconds.items():
        ratio, target = (
            median(values) / median(seconds["create"]),
            f"  (target: {TARGETS[name]})" if name in TARGETS else "",
        )
        print(f"{name:10}{median(values):5.2f} s  {min(values):5.2f} - {max(values):5.2f}  {ratio:4.2f}{target}")
    print(
        f"A snapshot of {snapshot.size / 1e6:.0f} MB and its download raise the server's peak memory by {grown:.0f} MB"
    )


if __name__ == "__main__":
    main()
