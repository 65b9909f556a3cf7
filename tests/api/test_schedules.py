"""Hibernation, schedules and maintenance windows, through a real server and the stand-in driver."""

from datetime import UTC, datetime, timedelta

import pytest

from moorage.client import ApiError
from tests.support import fake_driver
from tests.support.server import Server, eventually, wait_for_reason

OPEN = "Mon-Sun 00:00-24:00"
CLOSED = f"{datetime.now(UTC) + timedelta(days=3):%a} 02:00-03:00"


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with Server(tmp_path_factory.mktemp("schedules"), enabled_drivers="fake", health_seconds=0.1) as server:
        yield server.start()


@pytest.fixture
def cluster(client):
    for image in ("ok-1.33", "ok-1.34"):
        client.templates.create(image, image_id=image)
    return client.clusters.create("c", template="ok-1.33", node_count=2)


def actions(client, name="c"):
    return [item.action for item in client.operations.list(name)]


def versions(client):
    return [node.version[3:5] for node in client.clusters.nodes("c")]


def test_a_stopped_cluster_refuses_changes_and_is_left_alone(server, client, cluster, token):
    server.cli("cluster", "stop", "c", env={"MOORAGE_TOKEN": token})
    stopped = client.clusters.get("c")
    assert (stopped.status, stopped.health_status, stopped.is_stopped) == ("UPDATE_COMPLETE", "UNKNOWN", True)
    for change in (
        lambda: client.clusters.resize("c", 3),
        lambda: client.clusters.update("c", set_labels={"a": "b"}),
        lambda: client.clusters.upgrade("c", "ok-1.34"),
        lambda: client.clusters.rotate_ca("c"),
        lambda: client.nodegroups.create("c", "extra"),
    ):
        with pytest.raises(ApiError, match="is stopped; first run: moorage cluster start c"):
            change()
    client.clusters.create("other", template="ok-1.33")
    fake_driver.stop_machine(server, client.clusters.get("other"), "default-worker.0")
    eventually(lambda: client.clusters.get("other").health_status == "UNHEALTHY", "a round of health checks")
    assert client.clusters.get("c").raw == stopped.raw
    client.clusters.start("c")
    started = client.clusters.get("c")
    assert (started.health_status, started.node_addresses) == ("HEALTHY", cluster.node_addresses)
    with server.client() as admin:
        assert [item.action for item in admin.audit() if cluster.uuid in (item.subject or "")][:1] == ["cluster:start"]


def test_a_stop_that_is_cancelled_before_its_turn_changes_nothing(server, client, cluster):
    client.nodegroups.create("c", name := f"stuck-{cluster.uuid[:8]}", wait=False)
    stop = client.clusters.stop("c", wait=False)
    assert client.clusters.stop("c", wait=False).id == stop.id
    client.operations.cancel(stop.id)
    fake_driver.release(server, name)
    assert client.clusters.resize("c", 1).state == "succeeded"


def test_a_schedule_stops_and_starts_a_cluster_once_for_each_time(server, client, cluster):
    def come_round(**fields):
        client.schedules.update("c", **fields)
        server.sql(f"UPDATE schedules SET next_power_at = '2020-01-01 00:00:00' WHERE cluster_id = '{cluster.uuid}'")

    yesterday, long_ago = (f"0 0 {day.day} {day.month} *" for day in (datetime.now(UTC) - timedelta(n) for n in (1, 9)))
    come_round(stop_cron=yesterday, start_cron=long_ago)
    eventually(lambda: client.clusters.get("c").is_stopped, "the stop")
    assert [item.action for item in client.schedules.due()] == ["start", "stop"]
    come_round(stop_cron=long_ago, start_cron=yesterday)
    eventually(lambda: client.clusters.get("c").health_status == "HEALTHY", "the start")
    assert actions(client) == ["start", "stop", "create"]


def test_a_bad_schedule_changes_nothing(server, client, cluster, token):
    def schedule(*arguments, **options):
        return server.cli("cluster", "schedule", "c", *arguments, env={"MOORAGE_TOKEN": token}, **options)

    before = schedule("--window", "Sat 02:00-06:00", "--time-zone", "Europe/Paris").stdout
    assert "bad hour" in schedule("--window", "off", "--stop", "0 25 * * *", status=1).stderr
    assert "cannot take snapshots" in schedule("--snapshots", "0 * * * *", status=1).stderr
    assert schedule().stdout == before
    assert "Sat" not in schedule("--window", "off").stdout


def test_an_upgrade_waits_for_the_window_and_pauses_between_batches_once_it_closes(server, client, cluster):
    with pytest.raises(ApiError, match="has no maintenance window"):
        client.schedules.upgrade("c", "ok-1.34")
    client.templates.create("held", image_id=(image := "stuckwindow-1.34"))
    client.schedules.update("c", maintenance_window=CLOSED)
    due = client.schedules.upgrade("c", "held")
    assert (due.time.hour, client.schedules.due("c")[0], actions(client)) == (2, due, ["create"])
    client.clusters.resize("c", 3)  # It holds nothing up.

    client.schedules.update("c", maintenance_window=OPEN)
    wait_for_reason(client, "c", "the release on default-master.1")
    client.schedules.update("c", maintenance_window=CLOSED)
    fake_driver.release(server, image)
    wait_for_reason(client, "c", f"the maintenance window, which opens {CLOSED[:3]}")
    assert versions(client) == ["34", "33", "33", "33"]
    client.schedules.update("c", maintenance_window=OPEN)
    assert (client.clusters.wait("c").action, versions(client)) == ("upgrade", ["34"] * 4)


def test_an_upgrade_that_no_longer_fits_is_not_started_and_says_so(client, cluster):
    client.schedules.update("c", maintenance_window=CLOSED)
    client.schedules.upgrade("c", "ok-1.34")
    with pytest.raises(ApiError, match="An upgrade waits for that window"):
        client.schedules.update("c", maintenance_window=None)
    client.templates.delete("ok-1.34")
    client.schedules.update("c", maintenance_window=OPEN)
    eventually(lambda: "has been changed or deleted" in client.schedules.due("c")[0].detail, "the refusal")
    client.schedules.cancel_upgrade("c")
    assert ([item.action for item in client.schedules.due("c")], actions(client)) == (
        ["renew-certificates"],
        ["create"],
    )


def test_a_renewal_waits_for_the_window_unless_a_certificate_would_expire_first(server, client, cluster):
    urgent = client.clusters.create("urgent", template="ok-1.33")
    for item, days in ((cluster, 300), (urgent, 360)):
        client.schedules.update(item.uuid, maintenance_window=CLOSED)
        fake_driver.age_machine(server, item, "default-worker.0", days)
    eventually(lambda: "renew-certificates" in actions(client, "urgent"), "the urgent renewal")
    assert client.clusters.wait("urgent").state == "succeeded"
    eventually(lambda: client.schedules.due("c")[0].time < datetime.now(UTC) + timedelta(4), "the other to be noticed")
    assert (client.schedules.due("c")[0].time.hour, actions(client)) == (2, ["create"])
    client.schedules.update("c", maintenance_window=OPEN)
    eventually(lambda: "renew-certificates" in actions(client), "the renewal")


def test_each_member_of_a_federation_is_upgraded_in_its_own_window(client, cluster):
    client.clusters.create("first", template="ok-1.33")
    client.federations.create("fleet", host="first", members=["first", "c"])
    client.schedules.update("c", maintenance_window=CLOSED)
    rollout = client.federations.upgrade("fleet", "ok-1.34", options={"in_window": True}, wait=False)
    eventually(lambda: "the maintenance window of c" in client.operations.get(rollout.id).reason, "the wait")
    assert (client.clusters.get("first").coe_version, actions(client)) == ("v1.34.3", ["create"])
    client.schedules.update("c", maintenance_window=OPEN)
    client.operations.wait(rollout.id)
    assert versions(client) == ["34"] * 3


def test_the_encryption_key_is_rotated(tmp_path):
    with Server(tmp_path, enabled_drivers="fake") as server, server.start().client() as client:
        client.templates.create("t", image_id="ubuntu")
        client.clusters.create("c", template="t")
        assert "stop it first" in server.cli("db", "rotate-key", status=1).stderr
        server.stop()
        old = (key := server.home.encryption_key).read_text()
        server.cli("db", "rotate-key")
        new = key.read_text()
        key.write_text(old)
        assert "is not the key" in server.cli("serve", status=1).stderr
        key.write_text(old + new)  # As a crash in a rotation leaves it.
        server.cli("db", "rotate-key")
        assert len({old, new, key.read_text()}) == 3 * len(key.read_text().split())
        server.start()
        assert client.clusters.kubeconfig("c")
        assert client.clusters.rotate_credential("c").state == "succeeded"
