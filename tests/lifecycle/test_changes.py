"""Real clusters that grow, shrink and change."""

import json
import subprocess

from moorage.nodes.kubernetes.control_plane import ETCD_SOCKET
from tests.support import host
from tests.support.kubectl import Kubectl, claim, fetch_script, pod, start_web
from tests.support.server import eventually, wait_for_event, wait_for_reason

BUDGET = {
    "apiVersion": "policy/v1",
    "kind": "PodDisruptionBudget",
    "metadata": {"name": "keep-web"},
    "spec": {"minAvailable": 1, "selector": {"matchLabels": {"app": "web"}}},
}


def events(operation):
    return [event.message for event in operation.events]


def test_node_groups(server, client):
    cluster = client.clusters.create("farm", template="k8s-1.34", node_count=0)
    kubectl = Kubectl(server, "farm")
    server.cli(
        *("nodegroup", "create", "farm", "Big data", "--role", "batch", "--flavor", "m1.small", "--image", "k8s-1.33"),
        *("--node-label", "example.org/disk=ssd", "--node-label", "old=1", "--taint", "batch=yes:NoSchedule"),
    )
    name = "farm-big-data-0"
    node = kubectl.get("node", name)
    wanted = {"example.org/disk": "ssd", "magnum.openstack.org/role": "batch", "node-role.kubernetes.io/batch": ""}
    assert wanted.items() <= node["metadata"]["labels"].items()
    assert node["spec"]["taints"] == [{"key": "batch", "value": "yes", "effect": "NoSchedule"}]
    assert node["status"]["allocatable"]["cpu"] == "1"
    assert node["status"]["nodeInfo"]["kubeletVersion"] == "v1.33.4"

    # A change is made in place, and leaves what users have put on the node.
    kubectl("label", "node", name, "theirs=1")
    kubectl("taint", "node", name, "theirs:PreferNoSchedule")
    server.cli(
        "nodegroup", "update", "farm", "Big data", "--remove-node-label", "old", "--remove-taint", "batch", "--min", "2"
    )
    changed = kubectl.get("node", name)
    assert changed["metadata"]["uid"] == node["metadata"]["uid"]
    assert changed["metadata"]["labels"].keys() ^ node["metadata"]["labels"].keys() == {"old", "theirs"}
    assert changed["spec"]["taints"] == [{"key": "theirs", "effect": "PreferNoSchedule"}]
    assert kubectl.ready_nodes() == [name, "farm-big-data-1", "farm-master-0"]

    kubectl.apply(claim("notes"))
    kubectl.output_of("writer", "echo kept > /data/note", claim="notes", on=name)
    deleted = client.nodegroups.delete("farm", "Big data")
    assert f"Removing {name}, with the data of default/notes" in events(deleted)
    assert [item["metadata"]["name"] for item in kubectl.get("nodes")["items"]] == ["farm-master-0"]
    assert [node.name for node in host.cluster_folder(server, cluster).nodes()] == ["farm-master-0"]
    assert not any(path.exists() for path in host.cgroup_of(server, cluster).child(name).folders.values())
    client.clusters.delete("farm")


def test_a_shrink_drains_first_and_respects_a_budget(server, client):
    cluster = client.clusters.create("herd", template="k8s-1.34", node_count=3)
    kubectl = Kubectl(server, "herd")
    start_web(kubectl, "web", on="herd-worker-0")
    kubectl.apply(BUDGET)

    client.clusters.resize("herd", 1, nodes_to_remove=["herd-worker-0"], wait=False)
    assert "default/web-" in wait_for_reason(client, "herd", "disruption budget keep-web")
    assert kubectl.get("node", "herd-worker-0")["spec"]["unschedulable"]
    server.kill()
    server.start()
    assert kubectl.output_of("client", fetch_script("http://web")) == "hello from web\n"

    # Besides the one that is named, it picks the newest node, until an older one dies.
    eventually(lambda: kubectl.get("node", "herd-worker-2")["spec"].get("unschedulable"), "the cordon")
    host.power_off(host.cgroup_of(server, cluster).child("herd-worker-1"))
    eventually(lambda: not kubectl.get("node", "herd-worker-2")["spec"].get("unschedulable"), "the cordon to go")
    # Freed from its node, the pod is replaced before it is missed.
    unpin = [{"op": "remove", "path": "/spec/template/spec/nodeSelector"}]
    kubectl("patch", "deployment", "web", "--type=json", "-p", json.dumps(unpin))
    client.clusters.wait("herd")
    assert kubectl.ready_nodes() == ["herd-master-0", "herd-worker-2"]
    kubectl("delete", "pdb", "keep-web")

    # It sits SIGTERM out until the drain has been seen to wait for it.
    kubectl.apply(pod("polite", "trap '' TERM; sleep 3600", terminationGracePeriodSeconds=3600))
    kubectl.wait_ready("polite")
    shrink = client.clusters.resize("herd", 0, wait=False)
    wait_for_event(client, shrink, "Waiting for the pod default/polite")
    kubectl("delete", "pod/polite", "--force")  # A kubelet does not shorten a grace period that has begun.
    said = events(client.operations.wait(shrink.id))
    assert said.index("Waiting for the pod default/polite to leave herd-worker-2") < said.index(
        "Removing herd-worker-2"
    )
    server.cli("nodegroup", "resize", "herd", "default-worker", "1")
    assert kubectl.ready_nodes() == ["herd-master-0", "herd-worker-3"]
    client.clusters.delete("herd")


def test_masters_grow_and_shrink_with_etcds_membership(server, client):
    cluster = client.clusters.create("senate", template="k8s-1.34")
    kubectl, folder = Kubectl(server, "senate"), host.cluster_folder(server, cluster)
    kubectl("create", "configmap", "before")

    def voters():
        command = [host.program("etcdctl"), f"--endpoints=unix://{ETCD_SOCKET}", "member", "list", "-w", "json"]
        listing = subprocess.check_output(command, cwd=folder.node_folder(folder.nodes()[0].name) / "disk")
        return sorted(member["name"] for member in json.loads(listing)["members"] if not member.get("isLearner"))

    growth = client.clusters.resize("senate", 3, nodegroup="default-master", wait=False)
    wait_for_event(client, growth, "senate-master-2")
    server.kill()
    server.start()
    client.clusters.wait("senate")
    assert voters() == [f"senate-master-{index}" for index in range(3)]
    assert kubectl.get("deployment", "coredns", "-n", "kube-system")["status"]["readyReplicas"] == 2
    assert kubectl.get("lease", "kube-controller-manager", "-n", "kube-system")["spec"]["holderIdentity"]

    client.clusters.resize("senate", 1, nodegroup="default-master", nodes_to_remove=["senate-master-0"])
    (last,) = voters()
    assert kubectl.ready_nodes() == [last, "senate-worker-0"]
    assert last != "senate-master-0"
    addresses = kubectl.get("endpointslice", "kubernetes")["endpoints"]
    assert [item["addresses"] for item in addresses] == [client.clusters.get("senate").master_addresses]

    host.power_off(host.cgroup_of(server, cluster))
    eventually(lambda: client.operations.list("senate")[0].action == "restart", "the server to notice")
    client.clusters.wait("senate")
    assert "before" in kubectl("get", "configmaps")
    assert "10.254.0.1" in kubectl.output_of("dns", "nslookup kubernetes.default.svc.cluster.local")
    client.clusters.delete("senate")
