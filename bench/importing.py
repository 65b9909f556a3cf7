"""Times `moorage import magnum` for many clusters, from SQLite, with their certificates in the database."""

import argparse
import tempfile
import time
from pathlib import Path

from tests.support.magnum_database import MagnumDatabase
from tests.support.server import Server, free_port


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--clusters", type=int, default=1000)
    count = parser.parse_args().clusters
    with tempfile.TemporaryDirectory() as folder:
        magnum = MagnumDatabase(Path(folder))
        template = magnum.template()
        for number in range(count):
            magnum.cluster(f"cluster-{number}", template, f"kube-{number:05}")
        cloud = {"keystone_url": f"http://127.0.0.1:{free_port()}", "openstack_cloud": "unused"}
        server = Server(Path(folder), enabled_drivers="cluster_api", **cloud)
        server.cli("db", "upgrade")
        started = time.monotonic()
        magnum.take_over(server)
        seconds = time.monotonic() - started
        assert server.sql("SELECT count(*) FROM clusters") == [(count,)]
    print(f"{count:,} clusters are imported in {seconds:.1f} s (target: 1,000 in under 60 s)")


if __name__ == "__main__":
    main()
