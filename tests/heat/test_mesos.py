"""Mesos itself cannot be had, so it is a stand-in. Where servers boot, ZooKeeper is real."""

from pathlib import Path

from tests.heat import images, validators
from tests.heat.agent import files_of
from tests.heat.world import BASICS, refused, side_by_side
from tests.support import host
from tests.support.server import eventually


@side_by_side("mesos")
def test_mesos_from_create_to_delete(world):
    world.use_mesos()
    clusters, name = world.client.clusters, world.name
    fields = {"master_count": 3, "node_count": 2, "master_lb_enabled": True, "docker_volume_size": 5}
    labels = {
        "octavia_provider": "ovn",
        "availability_zone": "east",
        "boot_volume_size": "30",
        "boot_volume_type": "ssd",
    }
    fields |= {"labels": labels, "flavor_id": "diskless"}
    refused(400, "diskless has no disk", clusters.create, name, template="first", flavor_id="diskless")
    refused(400, "one of east, west", clusters.create, name, template="first", labels={"availability_zone": "north"})
    refused(400, "another project's", clusters.create, name, template="first", fixed_network="storage")
    (document,) = clusters.render(name, template="first", **fields)
    assert document["parameters"]["number_of_slaves"] == "2"
    cluster = clusters.create(name, template="first", **fields)
    before = world.servers()
    (address,) = [item for item in world.iaas.of(name, "FloatingIP") if item["name_in_stack"] == "api_floating_ip"]
    assert (cluster.api_address, cluster.coe_version) == (f"https://{address['floating_ip_address']}:5050", "1.11.0")
    assert cluster.node_addresses == [world.mesos.agents[before[f"worker-{n}"]["id"]]["hostname"] for n in (0, 1)]
    assert cluster.raw["cluster_id"] in [stack["id"] for stack in world.openstack.stacks(world.caller)]
    assert len(world.iaas.of(name, "PoolMember")) == 3
    for server in (before["master-1"], before["worker-0"]):
        assert validators.complaints(server["user_data"]) == ""
        boot, data = (world.iaas.resources[item["volume_id"]] for item in server["block_device_mapping_v2"])
        assert data["id"] in files_of(server["user_data"])["/etc/moorage/from-heat"]
        assert (server["image"], boot["image"], boot["size"], boot["volume_type"]) == (None, "ubuntu", 30, "ssd")
        assert {item["availability_zone"] for item in (server, boot, data)} == {"east"}
    (apart,) = [item for item in world.openstack.cloud.server_groups if cluster.uuid in item["name"]]
    assert [before[key]["scheduler_hints"] for key in ("master-1", "worker-0")] == [{"group": apart["id"]}, None]
    assert files_of(before["master-1"]["user_data"])["/var/lib/moorage/zookeeper/myid"] == "2\n"

    refused(400, "masters of .* cannot be", clusters.update, name, master_count=5)
    refused(400, "fixed_network_cidr", clusters.update, name, set_labels={"fixed_subnet_cidr": "10.9.0.0/24"})
    clusters.resize(name, 1, nodes_to_remove=[before["worker-0"]["id"]])
    assert world.mesos.calls == [(call, cluster.node_addresses[0]) for call in ("DRAIN_AGENT", "MARK_AGENT_GONE")]
    del before["worker-0"]
    assert world.servers() == before

    world.mesos.agents[before["worker-1"]["id"]]["active"] = False
    eventually(lambda: world.cluster().health_status == "UNHEALTHY", "the lost agent to be noticed")
    world.delete()
    assert apart not in world.openstack.cloud.server_groups


def boot_with_zookeeper(world, **fields):
    if not Path("/usr/share/zookeeper/bin/zkServer.sh").exists():
        host.skip_or_fail("this needs ZooKeeper 3.5 or later; on Debian, the package zookeeper")
    nodes = world.boot_servers(images.mesos, 5050)
    nodes.lent = {Path("/etc/zookeeper"), *Path("/etc").glob("java*")}
    world.openstack.cloud.add_image(f"{world.name}-next", os_distro="ubuntu")
    for name, image in (("first", "ubuntu"), ("next", f"{world.name}-next")):
        world.client.templates.create(name, **BASICS | {"image_id": image})
    world.client.clusters.create(world.name, template="first", **fields)
    return nodes


def ensemble(world, nodes):
    """The masters that vote in ZooKeeper, once the agent knows them and the leader knows the agent."""
    names = {item["address"]: name for name, item in world.servers().items()}
    (agent,) = [item["name"] for name, item in world.servers().items() if name.startswith("worker")]
    known = lambda: (nodes.disk(agent) / "var/lib/moorage/members").read_text().split()  # noqa: E731
    eventually(lambda: set(known()) <= names.keys(), "the agent to learn of the new masters")
    eventually(lambda: world.cluster().health_status == "HEALTHY", "the cluster to be healthy")
    assert "Too many masters" not in nodes.logs()
    return sorted(names[address] for address in known())


@side_by_side("zoo", boots=True)
def test_three_masters_are_replaced_one_by_one_and_a_dead_one_too(world):
    nodes, name = boot_with_zookeeper(world, master_count=3, master_lb_enabled=True), world.name
    agent = world.servers()["worker-0"]
    world.client.clusters.upgrade(name, "next", nodegroup="default-master")
    assert ensemble(world, nodes) == ["master-3", "master-4", "master-5"]

    eventually(lambda: (nodes.disk(f"{name}-master-5") / "var/lib/mesos/recovered").exists(), "the last to catch up")
    nodes.power_off(f"{name}-master-4")
    world.client.clusters.resize(name, 3, nodegroup="default-master", nodes_to_remove=[f"{name}-master-4"])
    assert (ensemble(world, nodes), world.servers()["worker-0"]) == (["master-3", "master-5", "master-6"], agent)
    world.delete()


@side_by_side("lone", boots=True)
def test_a_lone_master_hands_over_in_a_ca_rotation(world):
    nodes, clusters = boot_with_zookeeper(world), world.client.clusters
    address, old_ca = world.cluster().api_address, clusters.ca(world.name)
    clusters.rotate_ca(world.name)
    assert (ensemble(world, nodes), world.cluster().api_address) == (["master-3"], address)
    assert old_ca not in clusters.ca(world.name)
    world.delete()
