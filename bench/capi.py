"""Times many clusters converging through the Cluster API driver, and counts its calls to the management cluster.

The server, Keystone and the management cluster's API server are real. The controllers are the tests' stand-in.
"""

import argparse
import os
import signal
import tempfile
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path

from bench.clusters import resident_megabytes
from tests.capi.api_server import ApiServer, running_etcd
from tests.capi.controllers import Controllers
from tests.capi.site import Site
from tests.support import cloud as cloud_stand_in
from tests.support import keystone


def converge(site: Site, count: int) -> tuple[float, float]:
    """Seconds until all are accepted, and until all are complete."""
    template, started = site.template(), time.monotonic()
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda _: site.create(template, node_count=2, wait=False), range(count)))
    accepted = time.monotonic() - started
    while (statuses := {cluster.status for cluster in site.clusters.list()}) != {"CREATE_COMPLETE"}:
        if "CREATE_FAILED" in statuses or time.monotonic() - started > 1200:
            raise SystemExit(f"The clusters did not converge: {statuses}")
        time.sleep(0.5)
    return accepted, time.monotonic() - started


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--clusters", type=int, default=200)
    parser.add_argument("--settled-seconds", type=int, default=15)
    arguments = parser.parse_args()
    count = arguments.clusters
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # So that it stops its servers.
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        api = ApiServer(stack.enter_context(running_etcd(folder)), "management")
        identity = stack.enter_context(keystone.running(folder))
        cloud = stack.enter_context(cloud_stand_in.running(identity, folder))
        controllers = Controllers(api.ready().install("v0.15"), "v0.15")
        stack.callback(controllers.stop)
        site = stack.enter_context(Site(folder, cloud, cloud.member("bench"), controllers, reach_clusters=False))
        accepted, complete = converge(site, count)
        calls, writes = Counter(api.calls()), api.writes()
        megabytes = resident_megabytes(site.server.process.pid)
        # A restart makes the new server look at every cluster afresh.
        site.server.stop()
        site.server.start()
        time.sleep(arguments.settled_seconds)
        later, later_writes = Counter(api.calls()) - calls, api.writes() - writes
    print(f"{count} clusters of 1 + 2 on {os.cpu_count()} cores, shared with Keystone, Kubernetes and the stand-in")
    print(
        f"all accepted after {accepted:.1f} s, all complete after {complete:.1f} s; the server has {megabytes:.0f} MB"
    )
    print(f"{calls.total() / count:.1f} API calls per cluster; in all {dict(calls)}")
    print(
        f"settled, over a restart and {arguments.settled_seconds} s: {later_writes} writes (target: 0); {dict(later)}"
    )
    if later_writes or controllers.violations:
        raise SystemExit("\n".join(controllers.violations) or "Settled clusters caused writes")


if __name__ == "__main__":
    main()
