"""Three masters and three workers are upgraded, and get new authorities, while two clients keep calling."""

import subprocess

import pytest

from tests.support import host, traffic
from tests.support.kubectl import Kubectl
from tests.support.server import eventually


def nodes_by_version(kubectl):
    return sorted(node["status"]["nodeInfo"]["kubeletVersion"] for node in kubectl.get("nodes")["items"])


def wait_for_event(client, operation, words):
    eventually(lambda: any(words in event.message for event in client.operations.get(operation.id).events), words, 600)


@pytest.mark.timeout(1500)
def test_no_request_fails_and_no_write_is_lost(server, client):
    host.require_root()
    cluster = client.clusters.create("fleet", template="k8s-1.33", master_count=3, node_count=3)
    kubectl = Kubectl(server, "fleet")
    # A stopping pod's grace runs by the clock, so the suites that run beside this one must not hold the nodes up.
    host.cgroup_of(server, cluster).favour(4)
    traffic.start_service(kubectl, replicas=3, serves_on=5)

    with traffic.Caller(server, cluster) as caller, traffic.Writer(server, cluster, "upgrade") as writer:
        operation = client.clusters.upgrade("fleet", "k8s-1.34", wait=False)
        for moment in ("fleet-master-4", "Draining fleet-worker-1"):
            wait_for_event(client, operation, moment)
            server.kill()
            server.start()
        said = [event.message for event in client.operations.wait(operation.id).events]
    assert (caller.failures, writer.lost(kubectl)) == ([], set())
    assert min(caller.answered, len(writer.acknowledged)) > 50
    assert nodes_by_version(kubectl) == 6 * ["v1.34.3"]
    assert kubectl.ready_nodes() == [f"fleet-{role}-{number}" for role in ("master", "worker") for number in (3, 4, 5)]
    upgraded = client.clusters.get("fleet")
    assert (upgraded.status, upgraded.coe_version, upgraded.health_status) == ("UPDATE_COMPLETE", "v1.34.3", "HEALTHY")
    assert upgraded.cluster_template_id == client.templates.get("k8s-1.34").uuid
    (snapshot,) = [words.rpartition(" ")[2] for words in said if words.startswith("Saved etcd's data")]
    subprocess.run([host.program("etcdctl"), "snapshot", "status", snapshot], check=True)

    old_authorities = [client.clusters.ca("fleet", kind) for kind in ("kubernetes", "etcd", "front-proxy")]
    with traffic.Caller(server, cluster) as caller, traffic.Writer(server, cluster, "rotation") as writer:
        client.clusters.rotate_ca("fleet")
    refused = kubectl.run("get", "nodes", "--insecure-skip-tls-verify", "--certificate-authority=")
    assert "Unauthorized" in refused.stderr or "logged in" in refused.stderr, refused.stderr
    kubectl = Kubectl(server, "fleet")
    assert (caller.failures, writer.lost(kubectl)) == ([], set())
    assert min(caller.answered, len(writer.acknowledged)) > 50
    for kind, old in zip(("kubernetes", "etcd", "front-proxy"), old_authorities, strict=True):
        assert old not in client.clusters.ca("fleet", kind)
    # This goes from the API server to a kubelet.
    assert "BEGIN CERT" in kubectl(
        "exec", "deployment/web", "--", "cat", "/var/run/secrets/kubernetes.io/serviceaccount/ca.crt"
    )
    client.clusters.delete("fleet")
