"""Failures and changes, through Moorage's API. The clusters are Mesos's, whose servers need not boot."""

import re

import pytest
from cryptography.hazmat.primitives.asymmetric import rsa

from moorage.client import OperationFailedError
from tests.heat.agent import Agent
from tests.heat.world import BASICS, refused, side_by_side
from tests.support.cloud import PUBLIC_KEY
from tests.support.keystone import PASSWORD
from tests.support.server import eventually, wait_for_reason

PUBLIC_API = {"master_lb_floating_ip_enabled": "true"}


@side_by_side("rolls")
def test_a_group_rolls_in_batches_and_stops_at_a_node_that_fails(world):
    world.use_mesos()
    client, name = world.client, world.name
    (private,) = [item for item in world.openstack.cloud.networks if item["name"] == "private"]
    private["project_id"] = world.caller.project_id
    client.clusters.create(
        name, template="first", node_count=2, fixed_network="private", floating_ip_enabled=False, labels=PUBLIC_API
    )
    old = world.servers()
    assert all(address.startswith("192.168.7.") for address in world.cluster().node_addresses)
    assert (world.iaas.of(name, "Net"), len(world.iaas.of(name, "FloatingIP"))) == ([], 1)
    world.openstack.cloud.add_image(f"{name}-next", os_distro="ubuntu")
    client.templates.create("next", **BASICS | {"image_id": f"{name}-next"})

    world.mesos.failure = "mesos-agent keeps stopping"
    with pytest.raises(OperationFailedError, match="mesos-agent keeps stopping"):
        client.clusters.upgrade(name, "next", nodegroup="default-worker")
    assert {**world.servers(), "worker-2": None} == {**old, "worker-2": None}

    world.mesos.failure = None
    client.clusters.upgrade(name, "next", nodegroup="default-worker", max_batch_size=1)
    master, *workers = world.servers().values()
    assert (master, [item["image"] for item in workers]) == (old["master-0"], [f"{name}-next"] * 2)
    assert (world.mesos.most_agents, world.mesos.fewest_agents) == (2 + 1, 2)
    world.delete()


@side_by_side("fails")
def test_failures_give_their_reasons_and_have_a_way_out(world):
    world.use_mesos()
    clusters, name, faults = world.client.clusters, world.name, world.iaas.faults
    clusters.create(name, template="first", node_count=0)
    clusters.rotate_credential(name)
    before = world.iaas.of(name)

    faults[name, "create", "FloatingIP"] = "Quota exceeded for resources: floatingip"
    with pytest.raises(OperationFailedError, match=r"rolled back.*Quota exceeded"):
        clusters.resize(name, 1)
    assert "Quota exceeded for resources: floatingip" in world.cluster().status_reason
    assert world.iaas.of(name) == before
    del faults[name, "create", "FloatingIP"]
    clusters.resize(name, 0)

    faults[name, "create", "Server"] = "No valid host was found"
    with pytest.raises(OperationFailedError, match="No valid host was found"):
        clusters.update(name, node_count=1, rollback=True)
    del faults[name, "create", "Server"]
    assert clusters.wait(name).state == "succeeded"
    assert list(world.servers()) == ["master-0"]

    faults[name, "delete", "Server"] = "The compute host is down"
    with pytest.raises(OperationFailedError, match="The compute host is down"):
        clusters.delete(name)
    del faults[name, "delete", "Server"]
    world.delete()


@side_by_side("broken")
def test_a_cluster_whose_network_failed_says_why_and_can_be_deleted(world):
    world.use_mesos()
    world.iaas.faults[world.name, "create", "Router"] = "Quota exceeded for resources: router"
    with pytest.raises(OperationFailedError):
        world.client.clusters.create(world.name, template="first")
    assert "Quota exceeded for resources: router" in world.cluster().status_reason
    world.delete()


@side_by_side("heir")
def test_another_member_carries_on_when_the_creator_has_left(world):
    world.use_mesos()
    keystone, name, creator = world.openstack.keystone, world.name, world.caller
    world.client.clusters.create(name, template="first", node_count=0)
    keystone.add_user(f"{creator.user_name}-heir", creator.project_id, "member")
    keystone.http.delete(f"users/{creator.user_id}").raise_for_status()
    world.become(world.openstack.cloud.caller(f"{creator.user_name}-heir", creator.project_name))

    world.client.clusters.rotate_credential(name)
    world.client.nodegroups.create(name, "big", flavor_id="m1.large", labels={"availability_zone": "west"})
    first, added = world.servers().values()
    assert (first["key_name"], added["key_name"]) == ("default", None)
    assert PUBLIC_KEY.rpartition(" ")[0] in added["user_data"]
    assert (added["flavor"], added["availability_zone"]) == ("m1.large", "west")
    world.client.nodegroups.delete(name, "big")
    assert len(world.openstack.stacks(world.caller)) == 2
    world.delete()


@side_by_side("refused")
def test_refused_requests_make_nothing(world):
    world.use_mesos()
    templates, clusters, name, keystone = (
        world.client.templates,
        world.client.clusters,
        world.name,
        world.openstack.keystone,
    )
    kubernetes = BASICS | {"coe": "kubernetes", "image_id": "flatcar-1.34"}
    for words, fields in {
        "no-such-key": {"keypair_id": "no-such-key"},
        "not external": {"external_network_id": "private"},
        "calico": {"network_driver": "calico"},
        "TLS": {"tls_disabled": True},
        "flannel_use_vxlan must be true or false": {"labels": {"flannel_use_vxlan": "perhaps"}},
    }.items():
        refused(400, words, templates.create, "faulty", **kubernetes | fields)
    templates.create("keyless", **kubernetes | {"keypair_id": None})
    refused(400, "ssh_key_name is required", clusters.create, name, template="keyless")
    overlapping = {"keypair": "default", "labels": {"fixed_subnet_cidr": "10.100.1.0/24"}}
    refused(400, "overlap", clusters.create, name, template="keyless", **overlapping)

    path, wish = (
        f"users/{world.caller.user_id}/application_credentials",
        {"name": "ci", "secret": PASSWORD, "unrestricted": True},
    )
    made = keystone.http.post(path, json={"application_credential": wish}, headers={"X-Auth-Token": world.caller.token})
    proof = {
        "methods": ["application_credential"],
        "application_credential": {"id": made.json()["application_credential"]["id"], "secret": PASSWORD},
    }
    token = keystone.http.post("auth/tokens", json={"auth": {"identity": proof}}).headers["X-Subject-Token"]
    with world.server.client(token) as client:
        refused(403, "needs a Keystone trust", client.clusters.create, name, template="first")
    keystone.http.delete(f"{path}/{proof['application_credential']['id']}").raise_for_status()
    assert clusters.list() == []
    world.openstack.assert_nothing_left(name, world.caller)


@side_by_side("keys")
def test_a_servers_keys_are_given_out_once(world):
    class ByHand:
        """Leaves it to the test what a server says."""

        def made(self, item):
            if item["kind"] == "Server":
                nodes.append(Agent(item))

        def deleted(self, _):
            pass

    def answers():
        return re.findall(r"password:[\w+/=]+", str(world.openstack.all_that_heat_shows(world.caller)))

    nodes, clusters, world.iaas.hosts[world.name] = [], world.client.clusters, ByHand()
    world.client.templates.create("first", **BASICS)
    clusters.create(world.name, template="first", node_count=0, wait=False)
    (node,) = eventually(lambda: nodes, "the master's server")
    wait_for_reason(world.client, world.name, "to ask Heat for its keys")
    assert "PRIVATE KEY" not in str(node.files)
    node.ask()
    node.get_keys()
    assert "PRIVATE KEY" in node.files["/etc/moorage/pki/mesos.key"]
    wait_for_reason(world.client, world.name, "its programs to start")
    first = set(answers())
    node.ask(rsa.generate_private_key(65537, 2048))
    node.report("that was all")
    with pytest.raises(OperationFailedError, match="that was all"):
        clusters.wait(world.name)
    assert (set(answers()), len(first)) == (first, 1)
    world.delete()
