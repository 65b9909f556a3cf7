"""The API outlives any one of three masters, with nothing outside the hosts."""

from types import SimpleNamespace

import pytest

from tests.support.kubectl import Kubectl
from tests.support.server import eventually

SHARED = "10.0.0.200"


@pytest.fixture(scope="module")
def site(rack, new_server):
    with rack.machines(5) as machines, new_server(machines[:4]) as (server, client):
        labels = {"api_virtual_ip": SHARED}
        client.clusters.create("three", template="hosts-k8s-1.33", master_count=3, node_count=1, labels=labels)
        yield SimpleNamespace(client=client, machines=machines, kubectl=Kubectl(server, "three"))


def holders(machines):
    return [machine for machine in machines if SHARED in machine.run("cat /proc/net/fib_trie")]


def answers(kubectl):
    return kubectl.run("get", "--raw=/readyz", "--request-timeout=3s").returncode == 0


def test_the_api_and_its_workers_go_on_without_the_master_that_leads(site):
    assert site.client.clusters.get("three").api_address == f"https://{SHARED}:6443"
    (leader,) = eventually(lambda: holders(site.machines), "a leader")
    with leader.cut_off():
        eventually(lambda: holders(site.machines) not in ([], [leader]) and answers(site.kubectl), "another to answer")
        assert site.kubectl.output_of("meanwhile", "nslookup kubernetes.default.svc.cluster.local").count(
            "10.254.0.1\n"
        )
        assert leader not in holders(site.machines)
    eventually(lambda: site.client.clusters.get("three").health_status == "HEALTHY", "it to come back")


def test_masters_are_upgraded_in_place_and_then_one_moves_to_another_host(site):
    clusters = site.client.clusters
    clusters.upgrade("three", "hosts-k8s-1.34", nodegroup="default-master")
    site.client.hosts.add(site.machines[4].login)
    clusters.resize(
        "three", 3, nodegroup="default-master", nodes_to_remove=[site.client.hosts.get(site.machines[0].name).node]
    )
    assert [item.state for item in site.client.hosts.list()] == ["free", *["in use"] * 4]
    members = site.machines[4].run("cd /var/lib/moorage && etcdctl --endpoints=unix://etcd.sock:0 member list")
    assert members.count(" started, ") == len(members.splitlines()) == 3
    assert site.kubectl.get("pod", "meanwhile")
    clusters.delete("three")
    assert holders(site.machines) == []
