"""Real clusters against kill -9: of the server, of a master, and of everything."""

import socket

import pytest

from moorage.drivers.local.runtime import daemon
from tests.support import host
from tests.support.kubectl import Kubectl, claim, fetch_script, start_web
from tests.support.server import eventually


def status_of(client, name):
    return client.clusters.get(name).status


@pytest.fixture(autouse=True)
def running_server(server):
    if not server.process:
        server.start()


@pytest.mark.main_path
def test_a_cluster_survives_a_killed_create_a_new_server_and_a_reboot(server, client):
    cluster = client.clusters.create("tough", template="k8s-1.34", wait=False)
    folder = host.cluster_folder(server, cluster)
    eventually(folder.nodes, "the first node")
    server.kill()
    server.start()
    operation = client.clusters.wait("tough")
    assert "Resumed after a restart of the server" in [event.message for event in operation.events]
    kubectl = Kubectl(server, "tough")
    assert kubectl.ready_nodes() == ["tough-master-0", "tough-worker-0"]

    # It needs no server to work, and a new server replaces nothing.
    inits = [daemon.holder(folder.node_lock(node.name)) for node in folder.nodes()]
    settled = client.clusters.get("tough")
    server.stop()
    start_web(kubectl, "web", on="tough-worker-0")
    kubectl.apply(claim("notes"))
    kubectl.output_of("writer", "echo kept > /data/note", claim="notes")
    server.start()
    assert [daemon.holder(folder.node_lock(node.name)) for node in folder.nodes()] == inits
    assert client.clusters.get("tough").raw == settled.raw

    # A reboot, after which another program has the cluster's port for a while.
    server.kill()
    host.power_off(host.cgroup_of(server, cluster))
    with socket.create_server(("127.0.0.1", folder.read().port)):
        server.start()
        assert status_of(client, "tough") in ("UPDATE_IN_PROGRESS", "UPDATE_FAILED")
        eventually(lambda: "is taken by another program" in client.clusters.get("tough").status_reason, "the reason")
    eventually(lambda: status_of(client, "tough") == "UPDATE_COMPLETE", "the restart")
    assert client.clusters.get("tough").api_address == settled.api_address
    assert kubectl.output_of("reader", "cat /data/note", claim="notes") == "kept\n"
    assert kubectl.output_of("client", fetch_script("http://web")) == "hello from web\n"
    client.clusters.delete("tough")


def test_losing_one_of_three_masters_leaves_the_api_up(server, client):
    cluster = client.clusters.create("trio", template="k8s-1.34", master_count=3, node_count=0)
    kubectl = Kubectl(server, "trio")
    assert len(kubectl.ready_nodes()) == 3
    kubectl("create", "configmap", "before")

    server.stop()  # Or it would bring the master straight back.
    host.power_off(host.cgroup_of(server, cluster).child("trio-master-0"))
    # A write may be lost to etcd's election; after that every one must succeed.
    eventually(lambda: kubectl.run("annotate", "--overwrite", "configmap/before", "a=b").returncode == 0, "a write")
    for index in range(6):
        kubectl("create", "configmap", f"after-{index}")

    server.start()
    assert client.clusters.wait("trio").action == "restart"
    host.power_off(host.cgroup_of(server, cluster).child("trio-master-1"))
    eventually(lambda: len(client.operations.list("trio")) == 3, "the running server to notice")
    client.clusters.wait("trio")
    assert "after-5" in kubectl("get", "configmaps")
    client.clusters.delete("trio")


def test_a_delete_in_the_middle_of_a_create_leaves_nothing(server, client):
    cluster = client.clusters.create("brief", template="k8s-1.34", wait=False)
    folder = host.cluster_folder(server, cluster)
    eventually(folder.nodes, "the first node")
    cgroup = host.cgroup_of(server, cluster)
    client.clusters.delete("brief")
    assert not folder.path.exists()
    assert not any(path.exists() for path in cgroup.folders.values())
