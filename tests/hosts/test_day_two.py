"""A cluster of hosts sleeps, and is restored, also once its masters are lost. The tests run in order."""

from types import SimpleNamespace

import pytest

from tests.hosts import workloads
from tests.support import host
from tests.support.kubectl import Kubectl, names


@pytest.fixture(scope="module")
def site(rack, new_server):
    with rack.machines(5) as machines, new_server(machines) as (server, client):
        labels = {"api_virtual_ip": "10.0.0.201"}
        cluster = client.clusters.create("c", template="hosts-k8s-1.34", labels=labels)
        kubectl = Kubectl(server, "c")
        site = SimpleNamespace(client=client, machines=machines, kubectl=kubectl, address=cluster.api_address)
        site.volume, site.snapshot = workloads.start_keeper(kubectl), client.snapshots.create("c").id
        yield site


def assert_whole(site):
    cluster = site.client.clusters.get("c")
    assert (cluster.health_status, cluster.api_address) == ("HEALTHY", site.address)
    assert (
        site.kubectl.ready_nodes()
        == names(site.kubectl, "nodes")
        == sorted(n.name for n in site.client.clusters.nodes("c"))
    )
    assert workloads.kept(site.kubectl) == site.volume


def test_nothing_runs_on_the_hosts_of_a_stopped_cluster(site):
    site.client.clusters.stop("c")
    programs = ("etcd", "kubelet", "containerd", "sleep")
    assert [
        pid for machine in site.machines[:2] for name in programs for pid in host.pids_of(machine.cgroup, name)
    ] == []
    site.client.clusters.start("c")
    assert_whole(site)


def test_a_restore_is_onto_todays_masters_and_workers(site):
    site.client.clusters.update("c", master_count=3, node_count=2)
    site.kubectl("create", "configmap", "later")
    site.client.snapshots.restore("c", site.snapshot)
    assert "later" not in names(site.kubectl, "configmaps")
    assert_whole(site)
    site.client.clusters.update("c", master_count=1, node_count=1)


def test_a_spare_host_takes_the_place_of_the_only_master(site):
    (master,) = (node.name for node in site.client.clusters.nodes("c") if node.nodegroup == "default-master")
    with next(machine for machine in site.machines if master.startswith(f"{machine.name}-")).cut_off():
        site.client.snapshots.restore("c", site.snapshot)
        assert_whole(site)
