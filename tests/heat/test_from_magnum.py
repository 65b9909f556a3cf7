"""A stack in the shape of Magnum's Heat driver, on the real Heat, is kept with the trust that Magnum made for it."""

import json
import uuid

from tests.heat.world import refused, side_by_side
from tests.support.magnum_database import MagnumDatabase
from tests.support.server import eventually, plain_http, wait_for_event

VERSION = {"heat_template_version": "queens"}
MINION = VERSION | {
    "parameters": {"index": {"type": "string"}},
    "outputs": {
        "kube_minion_external_ip": {"value": {"list_join": [".", ["192.0.2", {"get_param": "index"}]]}},
        "OS::stack_id": {"value": {"list_join": ["-", ["server", {"get_param": "index"}]]}},
    },
}
MINIONS = {
    "count": {"get_param": "number_of_minions"},
    "removal_policies": [{"resource_list": {"get_param": "minions_to_remove"}}],
    "resource_def": {"type": "kubeminion.yaml", "properties": {"index": "%index%"}},
}
CLUSTER = VERSION | {
    "parameters": {
        "number_of_masters": {"type": "number", "default": 1},
        "number_of_minions": {"type": "number", "default": 2},
        "minions_to_remove": {"type": "comma_delimited_list", "default": []},
    },
    "resources": {"kube_minions": {"type": "OS::Heat::ResourceGroup", "properties": MINIONS}},
    "outputs": {"kube_minions": {"value": {"get_attr": ["kube_minions", "kube_minion_external_ip"]}}},
}


@side_by_side("magnums")
def test_an_imported_cluster_is_resized_through_its_stack_and_deleted_with_its_trustee(world):
    client, name, caller, keystone = world.client, world.name, world.caller, world.openstack.keystone
    trustee = keystone.make("user", name=uuid.uuid4().hex, password="of-the-trustee")
    trust = {"trustor_user_id": caller.user_id, "trustee_user_id": trustee, "project_id": caller.project_id}
    trust |= {"impersonation": True, "roles": [{"name": "member"}]}
    as_caller = {"X-Auth-Token": caller.token}
    trust_id = keystone.http.post("OS-TRUST/trusts", json={"trust": trust}, headers=as_caller).json()["trust"]["id"]
    heat = world.enter_context(
        plain_http(base_url=f"http://127.0.0.1:{world.openstack.heat_port}/v1/{caller.project_id}", headers=as_caller)
    )

    def stacks():
        return [item["stack_status"] for item in heat.get("stacks").json()["stacks"]]

    request = {"template": CLUSTER, "files": {"kubeminion.yaml": json.dumps(MINION)}}
    root, added = (
        heat.post("stacks", json={"stack_name": item, **request}).raise_for_status().json()["stack"]["id"]
        for item in ("Old-abc", "old-gpu-def")
    )
    eventually(lambda: stacks() == ["CREATE_COMPLETE"] * 2, "Magnum's stacks")
    magnum = MagnumDatabase(world.folder, caller.project_id, caller.user_id)
    own = {"trust_id": trust_id, "trustee_user_id": trustee, "trustee_password": "of-the-trustee"}
    made = magnum.cluster(name, magnum.template(cluster_distro="fedora-coreos"), root, workers=2, **own)
    magnum.group(made, "gpu", node_count=2, stack_id=added)
    magnum.take_over(world.server)

    def workers():
        return {node.name: node.address for node in client.clusters.nodes(name) if node.nodegroup == "default-worker"}

    eventually(lambda: workers() == {"old-abc-node-0": "192.0.2.0", "old-abc-node-1": "192.0.2.1"}, "its nodes")
    refused(400, "no new node group", client.nodegroups.create, name, "more")
    refused(400, "masters cannot change", client.clusters.update, name, master_count=3)
    refused(400, "cannot be upgraded", client.clusters.upgrade, name, "magnums")
    # No server boots, so each resize goes on to wait for a Kubernetes API that never comes.
    for count, leaving, numbers in ((3, [], "012"), (2, ["server-1"], "02")):
        resize = client.clusters.resize(name, count, nodes_to_remove=leaving, wait=False)
        wait_for_event(client, resize, "the API's address")
        assert workers() == {f"old-abc-node-{number}": f"192.0.2.{number}" for number in numbers}
        client.operations.cancel(resize.id)
    assert client.clusters.delete(name).reason == "The cluster is deleted"
    assert (stacks(), keystone.http.get(f"users/{trustee}").status_code) == ([], 404)
    assert keystone.http.get("OS-TRUST/trusts", params={"trustor_user_id": caller.user_id}).json()["trusts"] == []
