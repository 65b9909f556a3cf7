"""Several replicas on one PostgreSQL, killed and frozen."""

import itertools
import random
import signal
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import httpx2
import pytest

from moorage.client import ApiError, UnreachableError
from tests.faults.conftest import ADMIN_PASSWORD
from tests.support import fake_driver
from tests.support.postgres import PASSWORD
from tests.support.server import PATIENCE, REPOSITORY, eventually, fetch

QUOTA = 6


def states(client):
    return sorted(service.state for service in client.services())


def test_a_replica_that_freezes_in_a_step_is_taken_over_and_never_finishes_it(site):
    first = site("first").start()
    client = first.client()
    client.templates.create("plain", image_id="ubuntu")
    cluster = client.clusters.create("slow", template="plain", wait=False)
    eventually(lambda: "Starting the node group" in client.clusters.get("slow").status_reason, "the step")
    second = site("second").start()
    first.process.send_signal(signal.SIGSTOP)
    with second.client() as client:
        fake_driver.release(second, "slow")
        assert "Resumed" in str(client.clusters.wait("slow").events)
        assert states(client) == ["down", "up"]
        client.clusters.delete("slow")
    # Its step would now make the deleted cluster's master.
    (site.cloud / cluster.uuid).mkdir()
    first.process.send_signal(signal.SIGCONT)
    assert first.process.wait(PATIENCE) == -signal.SIGALRM
    assert not list((site.cloud / cluster.uuid).iterdir())


def test_a_replica_that_freezes_in_a_wait_starts_afresh(site):
    first = site("first").start()
    with first.client() as client:
        client.templates.create("plain", image_id="ubuntu")
        client.clusters.create("stuck", template="plain", wait=False)
        eventually(lambda: "the release" in client.clusters.get("stuck").status_reason, "the wait")
    second = site("second").start()
    first.process.send_signal(signal.SIGSTOP)
    with second.client() as client:
        fake_driver.release(second, "stuck")
        operation = client.clusters.wait("stuck")
        first.process.send_signal(signal.SIGCONT)
        eventually(lambda: states(client) == ["up", "up"], "it to come back")
        assert client.operations.get(operation.id) == operation


def test_replicas_are_upgraded_one_at_a_time_and_sigterm_finishes_the_step(site, postgres):
    first = site("first", stop_seconds=PATIENCE).start()
    client = first.client()
    client.templates.create("plain", image_id="ubuntu")
    cluster = client.clusters.create("slow", template="plain", wait=False)
    client.clusters.create("stuck", template="plain", wait=False)
    eventually(lambda: "Starting the node group" in client.clusters.get("slow").status_reason, "the step")
    # What a later release's migration may do beside running replicas.
    for table in ("clusters", "operations"):
        postgres.execute(site.url, f"ALTER TABLE {table} ADD COLUMN of_a_later_release text")
    first.process.terminate()
    eventually(lambda: "Stopping" in first.log.read_text(), "it to begin stopping")
    fake_driver.release(first, "slow")
    assert first.process.wait(PATIENCE) == 0
    assert fake_driver.machines(first, cluster) == ["default-master.0"]

    second = site("second").start()
    client = second.client()
    client.clusters.wait("slow")
    first.start()
    second.stop()
    fake_driver.release(first, "stuck")
    assert first.client().clusters.wait("stuck").state == "succeeded"


@pytest.mark.main_path
def test_under_load_every_accepted_request_takes_effect_once_and_in_order(site, postgres):
    replicas = [site(name) for name in "abc"]
    with ThreadPoolExecutor() as pool:
        list(pool.map(lambda replica: replica.start(), replicas))
    with replicas[0].client() as admin:
        user = admin.users.add("member", project="busy")
        admin.quotas.set("busy", QUOTA)
    clients = [replica.client(user.token) for replica in replicas]
    clients[0].templates.create("plain", image_id="ubuntu", labels={"note": "plain"})
    manifest = (REPOSITORY / "examples/shop/manifest.yaml").read_text().replace("12 anchors", "a-secret-value")
    clients[0].templates.set_addons("plain", manifest)
    accepted, enough = {f"c{number}": [] for number in range(QUOTA + 3)}, threading.Event()

    def keep_changing(name):
        rng = random.Random(name)
        while not enough.wait(rng.uniform(0.2, 0.8)):
            client = rng.choice(clients)
            try:
                if name in [item.name for item in client.clusters.list()]:
                    accepted[name].append(client.clusters.resize(name, rng.randrange(5), wait=False).id)
                else:
                    client.clusters.create(name, template="plain", wait=False)
            except UnreachableError:
                pass
            except ApiError as error:
                assert error.status in (403, 429, 503) or "2 clusters are named" in str(error), error  # noqa: PT017

    def revive():
        """As a supervisor would. A replica that has lost its lease may end at any time."""
        for replica in replicas:
            if replica.process and replica.process.poll() is not None:
                replica.start()

    def progress(count):
        """Waits for that many more requests to be accepted."""
        wanted = sum(map(len, accepted.values())) + count
        eventually(lambda: revive() or sum(map(len, accepted.values())) >= wanted, "more requests")

    rng = random.Random(9)
    with ThreadPoolExecutor(len(accepted)) as pool:
        load = [pool.submit(keep_changing, name) for name in accepted]
        try:
            for mishap in rng.sample(["kill", "freeze", "database"] * 2, 6):
                progress(10)
                victim = rng.choice(replicas)
                if mishap == "database":
                    postgres.stop()
                    with suppress(httpx2.TransportError):
                        assert fetch(f"{victim.url}/readyz").status_code == 503
                    postgres.start()
                elif mishap == "kill":
                    victim.kill()
                    progress(5)
                    victim.start()
                else:
                    victim.process.send_signal(signal.SIGSTOP)
                    name = f"%:{victim.port}"
                    given_up = f"SELECT 1 FROM heartbeats WHERE host LIKE '{name}' AND replica IS NULL"
                    eventually(lambda: postgres.execute(site.url, given_up), "the takeover")  # noqa: B023
                    victim.process.send_signal(signal.SIGCONT)
        finally:
            enough.set()
        for future in load:
            future.result()

    unfinished = "SELECT 1 FROM operations WHERE finished_at IS NULL"
    eventually(lambda: revive() or not postgres.execute(site.url, unfinished), "the operations to end")
    client = site("reader").start("--role", "api").client(user.token)
    clusters = client.clusters.list()
    assert len(clusters) == QUOTA
    for cluster in clusters:
        operations = [client.operations.get(item.id) for item in reversed(client.operations.list(cluster.uuid))]
        assert {item.state for item in operations} == {"succeeded"}
        for earlier, later in itertools.pairwise(operations):
            assert earlier.raw["finished_at"] <= later.raw["started_at"]
        assert all([event.message for event in item.events].count(item.reason) == 1 for item in operations)
        # Each resize names the count before it, so none was lost or stored twice.
        resizes = [item.events[0].message.split()[-3::2] for item in operations[1:]]
        assert [old for old, _ in resizes] + [str(cluster.node_count)] == ["1"] + [new for _, new in resizes]
        assert len(fake_driver.machines(replicas[0], cluster)) == 1 + cluster.node_count
    stored = [item.id for item in reversed(client.operations.list())]
    for ids in accepted.values():
        assert [item for item in stored if item in ids] == ids

    everything = postgres.dump(site.url).decode() + "".join(replica.log.read_text() for replica in replicas)
    for secret in (
        "PRIVATE KEY",
        PASSWORD,
        ADMIN_PASSWORD,
        user.password,
        user.token,
        fake_driver.SECRET,
        "a-secret-v",
    ):
        assert secret not in everything


def test_a_replica_outlasts_a_long_outage_and_says_what_it_did(site, postgres):
    replica = site("only").start()
    client = replica.client()
    client.templates.create("plain", image_id="ubuntu")
    client.clusters.create("slow", template="plain", wait=False)
    eventually(lambda: "Starting the node group" in client.clusters.get("slow").status_reason, "the step")
    postgres.stop()
    try:
        eventually(lambda: "Waiting for the database" in replica.log.read_text(), "the restart")
    finally:
        postgres.start()
    assert "has not renewed this replica's lease" in replica.log.read_text()
    fake_driver.release(replica, "slow")
    eventually(lambda: replica.log.read_text().count("Serving at") == 2, "it to serve again")
    assert replica.client().clusters.wait("slow").state == "succeeded"
    assert replica.process.poll() is None
