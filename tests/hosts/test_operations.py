"""One cluster through every operation, with kills, cut sessions and a partition. The tests run in order."""

import os
import signal
from contextlib import suppress
from pathlib import Path
from types import SimpleNamespace

import pytest

from tests.hosts import workloads
from tests.support import host
from tests.support.kubectl import Kubectl
from tests.support.server import PATIENCE, eventually, wait_for_event, wait_for_reason
from tests.support.traffic import start_service


@pytest.fixture(scope="module")
def site(rack, new_server):
    with rack.machines(4) as machines, new_server(machines[:3], heal_after_seconds=5) as (server, client):
        yield SimpleNamespace(server=server, client=client, machines=machines)


def cut_sessions(machine):
    """sshd's listener, which is the oldest of its processes, lives on."""
    for pid in host.pids_of(machine.cgroup, "sshd"):
        with suppress(OSError):
            if b"[listener]" not in Path(f"/proc/{pid}/cmdline").read_bytes():
                os.kill(pid, signal.SIGKILL)


def with_mishaps(site, operation):
    """At each new kind of step, the server is killed and every session is cut."""
    seen = set()

    def has_ended():
        now = site.client.operations.get(operation.id)
        if new := {event.message.split()[0] for event in now.events} - seen:
            seen.update(new)
            site.server.kill()
            site.server.start()
        for machine in site.machines:
            if (arriving := (machine.name, "files")) not in seen and (machine.root / "opt/moorage/programs").exists():
                seen.add(arriving)
                cut_sessions(machine)
        return now.finished_at and now

    ended = eventually(has_ended, "the operation", 5 * PATIENCE)
    assert ended.state == "succeeded", ended.reason
    return seen


def machine_of(site, node):
    return next(machine for machine in site.machines if node.startswith(f"{machine.name}-"))


def test_a_create_goes_on_through_kills_and_cuts_and_does_nothing_twice(site):
    site.client.clusters.create("own", template="hosts-k8s-1.33", node_count=2, wait=False)
    assert {"Preparing", "Installing"} <= with_mishaps(site, site.client.operations.list()[0])
    site.kubectl = Kubectl(site.server, "own")
    assert site.kubectl.ready_nodes() == [f"{machine.name}-{n}" for n, machine in enumerate(site.machines[:3], 1)]
    assert [machine.run("wc -l < /run/moorage/containerd.starts") for machine in site.machines[:3]] == ["1\n"] * 3


def test_an_image_is_loaded_on_every_node(site, tmp_path):
    site.client.clusters.load_image("own", workloads.write_image(tmp_path))
    for machine in site.machines[:3]:
        assert workloads.LOADED in machine.run("ctr --namespace k8s.io images list --quiet")


def test_with_no_spare_host_an_upgrade_is_in_place_keeps_volumes_and_fails_no_call(site):
    kubectl, clusters = site.kubectl, site.client.clusters
    site.first = workloads.start_keeper(kubectl)
    holder, address = machine_of(site, workloads.keepers_node(kubectl)), clusters.get("own").api_address
    start_service(kubectl, 2)
    kubectl("create", "poddisruptionbudget", "web", "--selector=app=web", "--min-available=1")
    assert all("in place" in line for line in clusters.plan_upgrade("own", "hosts-k8s-1.34").steps[1:])
    with workloads.calls_to_web(kubectl) as outcomes:
        clusters.upgrade("own", "hosts-k8s-1.34")
    assert outcomes.keys() == {"hello"}, outcomes
    assert {item["status"]["nodeInfo"]["kubeletVersion"] for item in kubectl.get("nodes")["items"]} == {"v1.34.3"}
    assert (workloads.kept(kubectl), machine_of(site, workloads.keepers_node(kubectl))) == (site.first, holder)
    assert clusters.get("own").api_address == address
    (snapshot,) = site.client.snapshots.list("own")
    site.client.snapshots.download("own", snapshot.id, saved := site.server.log.with_name("saved.db"))
    assert b"/registry/deployments/default/keeper" in saved.read_bytes()
    kubectl("delete", "poddisruptionbudget/web", "deployment/web")


def test_a_node_that_is_resized_away_hands_its_volumes_on_and_its_host_is_as_it_was(site):
    freed = machine_of(site, node := workloads.keepers_node(site.kubectl))
    with_mishaps(site, site.client.clusters.resize("own", 1, nodes_to_remove=[node], wait=False))
    assert workloads.kept(site.kubectl) == site.first
    assert freed.changes() == {}


def test_a_node_group_takes_hosts_of_its_pool_and_gets_the_images_of_before(site):
    machine = site.machines[3]
    site.client.hosts.add(machine.login, pool="big")
    site.client.nodegroups.create("own", "extra", flavor_id="big", labels={"auto_healing_enabled": "true"})
    assert workloads.LOADED in machine.run("ctr --namespace k8s.io images list --quiet")


def test_a_host_that_is_cut_off_is_named_and_healed_onto_a_spare_one(site):
    lost, (spare,) = site.machines[3], [item for item in site.client.hosts.list() if item.state == "free"]
    site.client.hosts.add(machine_of(site, f"{spare.name}-").login, pool="big")
    with lost.cut_off():
        healing = eventually(
            lambda: (newest := site.client.operations.list()[0]).action == "heal" and newest, "healing"
        )
        wait_for_event(site.client, healing, f"{lost.address} cannot be reached")
        site.client.operations.wait(healing.id)
    assert [site.client.hosts.get(name).state for name in (lost.name, spare.name)] == ["to be cleaned", "in use"]
    assert site.client.clusters.get("own").health_status == "HEALTHY"


def test_an_operation_names_a_host_that_is_away_and_cleans_it_before_it_uses_it(site):
    lost = site.machines[3]
    (lost.root / "var/lib/moorage/volumes/earlier").mkdir(parents=True)
    site.client.nodegroups.delete("own", "extra")
    site.client.hosts.remove(next(item.name for item in site.client.hosts.list() if item.state == "free"))
    with lost.cut_off():
        site.client.clusters.create("next", template="hosts-k8s-1.34", master_flavor_id="big", node_count=0, wait=False)
        wait_for_reason(site.client, "next", f"{lost.address} cannot be reached")
    assert site.client.clusters.wait("next").state == "succeeded"
    assert not (lost.root / "var/lib/moorage/volumes/earlier").exists()


def test_a_delete_does_not_wait_for_ever_for_a_host(site):
    lost = site.machines[3]
    with lost.cut_off():
        site.client.clusters.delete("next")
        assert "its keys and data" in site.server.cli("host", "remove", lost.name, status=1).stderr
    assert site.client.hosts.check(lost.name).state == "free"
    assert lost.changes() == {}


def test_the_cas_are_rotated_in_place(site):
    old = site.client.clusters.ca("own")
    site.client.clusters.rotate_ca("own")
    assert old not in site.client.clusters.ca("own")
    assert site.kubectl.run("get", "nodes").returncode
    assert workloads.kept(Kubectl(site.server, "own")) == site.first


def test_a_delete_goes_on_through_kills(site):
    with_mishaps(site, site.client.clusters.delete("own", wait=False))
    assert [machine.changes() for machine in site.machines] == [{}] * 4
