"""Requests per second of the API's reads, beside Magnum's, and what a page costs as the table grows."""

import argparse
import http.client
import json
import tempfile
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import replace
from operator import truediv
from pathlib import Path
from statistics import median
from typing import NamedTuple

from bench import magnum
from moorage.model.status import Status
from moorage.store.database import Database
from tests.support.records import a_cluster
from tests.support.server import Server

LABELS = {"kube_tag": "v1.34.3", "team": "red", "auto_healing_enabled": "true"}
PAGE = "/v1/clusters/detail?limit=100"
LEAST_TIMES_MAGNUM = {"one cluster": 12, "page of 100": 60}
MOST_GROWTH = 1.5


class Peer(NamedTuple):
    port: int
    headers: dict[str, str]

    def get(self, connection: http.client.HTTPConnection, path: str) -> bytes:
        connection.request("GET", path, headers={"OpenStack-API-Version": "container-infra latest", **self.headers})
        reply = connection.getresponse()
        body = reply.read()
        assert reply.status == 200, body
        return body

    def paths(self) -> dict[str, str]:
        with closing(http.client.HTTPConnection("127.0.0.1", self.port)) as connection:
            page = json.loads(self.get(connection, PAGE))["clusters"]
            last = json.loads(self.get(connection, "/v1/clusters?limit=101&sort_dir=desc"))["clusters"][-1]
        assert [cluster["node_count"] for cluster in page] == 100 * [3]
        return {
            "one cluster": f"/v1/clusters/{page[50]['uuid']}",
            "page of 100": PAGE,
            "last page": f"{PAGE}&marker={last['uuid']}",
        }

    def rate(self, path: str, seconds: float) -> float:
        """One client, which sends its next request when it has read the last reply."""
        with closing(http.client.HTTPConnection("127.0.0.1", self.port)) as connection:
            started, count = time.perf_counter(), 0
            while (elapsed := time.perf_counter() - started) < seconds:
                self.get(connection, path)
                count += 1
        return count / elapsed


@contextmanager
def moorage(folder: Path, clusters: int) -> Iterator[Peer]:
    folder.mkdir()
    with (
        Server(folder, enabled_drivers="fake", requests_per_second=100_000) as server,
        server.start().client() as admin,
    ):
        user = admin.users.add("bench", project="bench")
        with server.client(user.token) as client:
            template_id = client.templates.create("bench", image_id="ubuntu", labels=LABELS).uuid
        with closing(Database(server.home.database)) as database, database.write() as tx:
            (template,) = tx.templates.find(template_id)
            settled = {"project_id": user.project_id, "status": Status.CREATE_COMPLETE}
            for index in range(clusters):
                cluster = a_cluster(template, f"c{index}", node_count=3, flavor_id="m1.small")
                groups = tuple(
                    replace(group, **settled, node_addresses=tuple(f"192.0.2.{n}" for n in range(group.node_count)))
                    for group in cluster.nodegroups
                )
                tx.clusters.add(replace(cluster, **settled, nodegroups=groups))
        yield Peer(server.port, {"X-Auth-Token": user.token})


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=15)
    parser.add_argument("--seconds", type=float, default=0.6)
    arguments = parser.parse_args()
    rates: dict[tuple[str, str], list[float]] = defaultdict(list)
    with tempfile.TemporaryDirectory() as name, ExitStack() as stack:
        folder = Path(name)
        peers = {
            "Magnum": Peer(stack.enter_context(magnum.running(folder / "m", 1000, json.dumps(LABELS))), magnum.HEADERS),
            "Moorage": stack.enter_context(moorage(folder / "small", 1000)),
            "at 10,000": stack.enter_context(moorage(folder / "large", 10_000)),
        }
        paths = {name: peer.paths() for name, peer in peers.items()}
        # The servers take turns, so that a change in the machine's load touches them all alike.
        for _ in range(arguments.rounds):
            for call in paths["Moorage"]:
                for name, peer in peers.items():
                    rates[call, name].append(peer.rate(paths[name][call], arguments.seconds))
    print(f"Requests per second, with 1,000 clusters; medians of {arguments.rounds} rounds")
    for call in paths["Moorage"]:
        theirs, ours, large = (rates[call, name] for name in peers)
        # Within a round, so that both sides of a ratio have met the machine in the same state.
        times, growth = (sorted(map(truediv, ours, other)) for other in (theirs, large))
        target = f" (target: at least {LEAST_TIMES_MAGNUM[call]})" if call in LEAST_TIMES_MAGNUM else ""
        print(f"{call}: Magnum {median(theirs):.1f}, Moorage {median(ours):.0f}")
        print(f"  {median(times):.1f} times Magnum's{target}; rounds from {times[0]:.1f} to {times[-1]:.1f}")
        print(f"  at 10,000 clusters it takes {median(growth):.2f} times as long (target: at most {MOST_GROWTH})")


if __name__ == "__main__":
    main()
