"""An accepted request is never lost, and a server never starts on state that it would damage."""

import signal
import socket
from collections import Counter
from pathlib import Path

import pytest

from moorage.client import ApiError
from tests.support.fake_driver import release
from tests.support.server import Server, eventually, wait_for_reason


@pytest.fixture
def own(tmp_path):
    with Server(tmp_path, enabled_drivers="fake") as server:
        yield server


def start_with_template(server):
    client = server.start().client()
    client.templates.create("plain", image_id="ubuntu")
    return client


@pytest.mark.parametrize("how", [signal.SIGKILL, signal.SIGTERM])
@pytest.mark.main_path
def test_work_goes_on_after_the_server_is_stopped(own, how):
    client = start_with_template(own)
    client.clusters.create("stuck", template="plain", wait=False)
    wait_for_reason(client, "stuck", "Waiting for the release on default-master.0")
    names = ["stuck", *(f"quick-{index}" for index in range(5))]
    for name in names[1:]:
        client.clusters.create(name, template="plain", wait=False)
    client.clusters.delete(names.pop(), wait=False)
    own.stop(how)

    release(own, "stuck")
    own.start()
    for name in names:
        assert client.clusters.wait(name).action == "create"
    eventually(lambda: [cluster.name for cluster in client.clusters.list()] == names, "the delete")
    assert len(list(own.home.driver_folder("fake").glob("*/default-*"))) == 2 * len(names)
    assert "Traceback" not in own.log.read_text()


@pytest.mark.main_path
def test_a_delete_waits_for_the_step_in_hand_and_holds_up_no_other_cluster(server, client):
    cluster = client.clusters.create("slow", template="plain", wait=False)
    wait_for_reason(client, "slow", "Starting the node group default-master")
    delete = client.clusters.delete("slow", wait=False)
    assert client.clusters.delete("slow", wait=False).id == delete.id
    client.clusters.create("beside", template="plain")
    assert client.clusters.get("slow").status == "DELETE_IN_PROGRESS"
    assert [item.state for item in client.operations.list("slow")] == ["queued", "running"]

    release(server, "slow")
    client.operations.wait(delete.id)
    assert [item.state for item in client.operations.list() if item.cluster_name == "slow"] == [
        "succeeded",
        "cancelled",
    ]
    assert not (server.home.driver_folder("fake") / cluster.uuid).exists()
    for table in ("cluster_keys", "nodegroups"):
        assert not server.sql(f"SELECT * FROM {table} WHERE cluster_id = '{cluster.uuid}'")


def test_a_taken_port_is_named_and_nothing_is_made(own):
    with socket.create_server(("127.0.0.1", own.port)):
        for command in ("serve", "up"):
            assert f"Port {own.port} on 127.0.0.1 is taken" in own.cli(command, status=1).stderr
    assert not own.home.path.exists()


def test_it_listens_on_loopback_alone_and_once_for_each_home(server):
    with socket.socket() as probe:
        assert probe.connect_ex(("127.0.0.2", server.port)) != 0
    assert "A server is already using" in server.cli("serve", status=1).stderr


def test_a_server_refuses_state_that_it_cannot_open_and_recovers_a_lost_token(own):
    client = start_with_template(own)
    client.clusters.create("kept", template="plain")
    own.stop()
    key = own.home.encryption_key.read_text()

    own.home.encryption_key.unlink()
    assert "encryption.key is missing" in own.cli("serve", status=1).stderr
    own.home.encryption_key.write_text(key[::-1].strip()[1:] + "=")
    assert "is not the key" in own.cli("serve", status=1).stderr
    own.home.encryption_key.write_text(key)
    own.sql("UPDATE alembic_version SET version_num = 'x' || version_num")
    assert "newer release" in own.cli("serve", status=1).stderr
    own.sql("UPDATE alembic_version SET version_num = substr(version_num, 2)")

    own.home.clouds.unlink()
    if own.postgres:  # A replica replaces a shared admin's password only when it is given one.
        own.configure(admin_password="a-new-password-for-the-admin")
    own.start()
    assert "client-key-data" in own.client().clusters.kubeconfig("kept")
    with pytest.raises(ApiError, match="token is not valid"):
        client.clusters.list()


def test_a_disabled_driver_differs_from_no_driver(own):
    own.configure(enabled_drivers="local")
    with own.start().client() as client:
        with pytest.raises(ApiError, match="The driver fake is not enabled"):
            client.templates.create("t", image_id="ubuntu", driver="fake")
        with pytest.raises(ApiError, match="fake provides kubernetes on vm servers, but is not enabled"):
            client.templates.create("t", image_id="ubuntu")
        with pytest.raises(ApiError, match="No driver provides nomad"):
            client.templates.create("t", image_id="ubuntu", coe="nomad")


def test_waiting_operations_hold_no_thread_and_blocked_ones_starve_no_other(own):
    own.configure(max_clusters_per_project=200)
    client = start_with_template(own)
    waiting, blocked = 100, 10
    for number in range(waiting):
        client.clusters.create(f"stuck-{number}", template="plain", wait=False)
    for _ in range(blocked):
        client.clusters.create("slow", template="plain", wait=False)

    def reasons():
        return Counter(item.status_reason.split(" default-master")[0] for item in client.clusters.list())

    expected = {"Waiting for the release on": waiting, "Starting the node group": blocked}
    eventually(lambda: reasons() == expected, "every operation to wait")
    assert client.clusters.create("quick", template="plain").status == "CREATE_COMPLETE"
    eventually(lambda: len(list(Path(f"/proc/{own.process.pid}/task").iterdir())) < waiting / 2, "few threads")
    release(own, "slow")
