"""Mesos is never booted: its API is a stand-in, and its boot configuration is only validated."""

from tests.heat import validators
from tests.heat.iaas import files_of
from tests.heat.world import refused, side_by_side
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
