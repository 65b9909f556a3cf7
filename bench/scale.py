"""Many clusters ON THE TEST DRIVER, which makes no machines: this measures Moorage's own cost, and no cloud's."""

import argparse
import os
import re
import signal
import tempfile
import time
from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from datetime import datetime
from pathlib import Path
from statistics import median

from moorage.pki.sealing import Sealer
from tests.support import postgres
from tests.support.server import Server, eventually

CLIENTS = 4
TURNS = 5
# Health is read in bursts, with rests that grow with the clusters. This spans about three of each.
IDLE_SECONDS_PER_CLUSTER = 0.06


def megabytes(pid: int, field: str) -> float:
    match = re.search(rf"{field}:\s+(\d+) kB", Path(f"/proc/{pid}/status").read_text())
    assert match
    return int(match[1]) * 1024 / 1e6


def processor_seconds(pid: int) -> float:
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def create_up_to(server: Server, existing: int, count: int) -> float:
    def create(numbers: range) -> None:
        with server.http() as http:
            for number in numbers:
                reply = http.post("clusters", json={"cluster_template_id": "plain", "name": f"c{number}"})
                path, query = f"operations/{reply.raise_for_status().headers['Moorage-Operation-Id']}", {}
                # Only the last of every ten is awaited, which keeps the server busy and its queue bounded.
                while number // CLIENTS % 10 == 9 and not (found := http.get(path, params=query).json())["finished_at"]:
                    query = {"events_seen": len(found["events"])}
                    time.sleep(0.1)

    started = time.monotonic()
    with ThreadPoolExecutor(CLIENTS) as pool, server.http() as http:
        list(pool.map(create, (range(existing + first, count, CLIENTS) for first in range(CLIENTS))))
        done = rf'status="CREATE_COMPLETE"}} {count}\.0'
        eventually(lambda: re.search(done, http.get("metrics").text), "the creates")
    return time.monotonic() - started


def seconds_until_started(server: Server) -> float:
    with server.client() as client:
        delays = []
        for number in range(20):
            operation = client.clusters.resize(f"c{number}", 2)
            delays.append((datetime.fromisoformat(operation.raw["started_at"]) - operation.created_at).total_seconds())
            time.sleep(0.4)
    return median(delays)


def measure(counts: list[int], **settings: str) -> list[float]:
    """A server for each count. They fill in turns, so that a swing in the machine's speed falls on all alike."""
    with ExitStack() as stack:
        servers = {
            count: stack.enter_context(new_server(max_clusters_per_project=count, **settings)) for count in counts
        }
        seconds = dict.fromkeys(counts, 0.0)
        for turn in range(TURNS):
            for count, server in servers.items():
                seconds[count] += create_up_to(server, count * turn // TURNS, count * (turn + 1) // TURNS)
        for count, server in servers.items():
            pid, delay = server.process.pid, seconds_until_started(server)
            idle = idle_share(server, count * IDLE_SECONDS_PER_CLUSTER)
            print(
                f"{name_of(settings):12}{count:<10}{seconds[count]:6.0f} s  "
                f"{count / seconds[count]:<9.1f}{delay:5.3f} s      "
                f"{megabytes(pid, 'VmRSS'):.0f} MB, at most {megabytes(pid, 'VmHWM'):.0f}  {idle:.1%}",
                flush=True,
            )
    return list(seconds.values())


@contextmanager
def new_server(**settings: object) -> Iterator[Server]:
    settings |= {"enabled_drivers": "fake", "log_level": "warning"}
    with tempfile.TemporaryDirectory() as folder, Server(Path(folder), **settings) as server:
        with server.start().client() as client:
            client.templates.create("plain", image_id="ubuntu", public=True)
        yield server


def idle_share(server: Server, seconds: float) -> float:
    before = processor_seconds(server.process.pid)
    time.sleep(seconds)
    return (processor_seconds(server.process.pid) - before) / seconds


def measure_idle(**settings: str) -> None:
    with new_server(**settings) as server:
        create_up_to(server, 0, 10)
        time.sleep(60)  # For its first minute, DBOS looks for schedules each second.
        share, memory = idle_share(server, 60), megabytes(server.process.pid, "VmRSS")
        print(f"Idle with ten clusters on {name_of(settings)}: {share:.2%} of a processor, {memory:.0f} MB", flush=True)


def measure_waiting(count: int) -> None:
    """Creates that wait for machines which never boot, and beside them others that need not wait."""

    def create(project: int) -> None:
        with server.client(server.add_user(f"user{project}", f"project{project}", "member")) as client:
            for number in range(count // CLIENTS):
                client.clusters.create(f"stuck{number}", template="plain", wait=False)

    with new_server(max_clusters_per_project=count) as server, server.client() as client:
        with ThreadPoolExecutor(CLIENTS) as pool:
            list(pool.map(create, range(CLIENTS)))
        query = "SELECT count(*) FROM operations WHERE reason LIKE 'Waiting for the release%'"
        eventually(lambda: server.sql(query) == [(count,)], "all to wait")
        share, pid, seconds = idle_share(server, 20), server.process.pid, []
        threads = len(list(Path(f"/proc/{pid}/task").iterdir()))
        for number in range(20):
            started = time.monotonic()
            client.clusters.create(f"quick{number}", template="plain")
            seconds.append(time.monotonic() - started)
        print(
            f"{count} waiting operations: at most {megabytes(pid, 'VmHWM'):.0f} MB, {threads} threads, {share:.0%} of "
            f"a processor; another create takes {median(seconds):.2f} s, at most {max(seconds):.2f}",
            flush=True,
        )


def name_of(settings: Mapping[str, str]) -> str:
    return "PostgreSQL" if settings else "SQLite"


def seconds_until_taken_over(url: str) -> float:
    """From the freeze of a replica until another has resumed its operation, with the default lease."""
    with tempfile.TemporaryDirectory() as folder, ExitStack() as stack:
        Path(folder, "key").write_text(Sealer.new_key())
        shared = {"database_url": url, "encryption_key_file": f"{folder}/key", "admin_password": 20 * "x"}
        first, second = (Server(Path(tempfile.mkdtemp(dir=folder)), enabled_drivers="fake", **shared) for _ in range(2))
        stack.callback(first.kill)
        stack.callback(second.kill)
        with first.start().client() as client:
            client.templates.create("plain", image_id="ubuntu")
            client.clusters.create("stuck", template="plain", wait=False)
        client = stack.enter_context(second.start().client())
        (operation,), frozen = client.operations.list(), time.monotonic()
        first.process.send_signal(signal.SIGSTOP)
        eventually(lambda: "Resumed" in str(client.operations.get(operation.id).events), "the takeover")
        return time.monotonic() - frozen


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--counts", type=int, nargs="+", default=[1000, 10_000])
    parser.add_argument("--only-sqlite", action="store_true")
    arguments = parser.parse_args()
    print("On the test driver.\ndatabase    clusters    total   creates/s  to started   memory               idle CPU")
    seconds = measure(arguments.counts)
    print(
        f"{arguments.counts[-1] / arguments.counts[0]:.0f} times the clusters took "
        f"{seconds[-1] / seconds[0]:.1f} times as long"
    )
    measure_idle()
    measure_waiting(2000)
    if not arguments.only_sqlite:
        with postgres.running() as database:
            measure(arguments.counts[:1], database_url=database.new_database())
            measure_idle(database_url=database.new_database())
            print(f"A frozen replica was taken over in {seconds_until_taken_over(database.new_database()):.0f} s")


if __name__ == "__main__":
    main()
