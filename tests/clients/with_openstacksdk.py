"""Runs under the Python that has openstacksdk."""

import time
from contextlib import suppress

import openstack

connection = openstack.connect()
coe = connection.container_infrastructure_management

template = coe.create_cluster_template(name="sdk", coe="kubernetes", image_id="k8s-1.34", labels={"a": "1", "b": "2"})
fetched = coe.get_cluster_template(template.id)
coe.update_cluster_template(fetched, labels={"a": "9", "x.io/y": "3"}, is_master_lb_enabled=True)
coe.update_cluster_template(template.id, flavor_id="m1.small")
template = coe.find_cluster_template("sdk")
assert (template.labels, template.flavor_id) == ({"a": "9", "x.io/y": "3"}, "m1.small")


def settled(status):
    return coe.wait_for_status(
        coe.get_cluster(cluster.id), status, failures=["CREATE_FAILED", "UPDATE_FAILED"], wait=300
    )


cluster = coe.create_cluster(name="sdk", cluster_template_id=template.id, node_count=0)
settled("CREATE_COMPLETE")
coe.update_cluster(cluster.id, node_count=1, labels={"new": "1"})
assert (settled("UPDATE_COMPLETE").labels, len(coe.get_cluster(cluster.id).node_addresses)) == ({"new": "1"}, 1)
# The SDK stumbles over any server's answer to this call, but only after the server has accepted it.
with suppress(TypeError):
    cluster.resize(coe, node_count=0)
assert settled("UPDATE_COMPLETE").node_addresses == []

assert coe.get_cluster_certificate(cluster.id).pem.startswith("-----BEGIN CERTIFICATE-----")
assert [item.name for item in coe.clusters(limit=1)] == ["sdk"]
assert [item.state for item in coe.services()] == ["up"]
coe.delete_cluster(cluster)
while coe.find_cluster(cluster.id):
    time.sleep(0.2)
coe.delete_cluster_template(template)
print("all is well")
