"""One cluster is upgraded, and then gets new CAs, while two clients keep calling."""

import json
from contextlib import contextmanager

import pytest

from tests.support import host, traffic
from tests.support.kubectl import Kubectl
from tests.support.server import wait_for_event

pytestmark = pytest.mark.timeout(1500)
CAS = ("kubernetes", "etcd", "front-proxy")


@pytest.fixture(scope="module")
def cluster(server, only_main_path):
    host.require_root()
    masters, workers = (1, 2) if only_main_path else (3, 3)
    with server.client() as client:
        cluster = client.clusters.create("fleet", template="k8s-1.33", master_count=masters, node_count=workers)
    # A stopping pod's grace runs by the clock, so the suites that run beside this one must not hold the nodes up.
    host.cgroup_of(server, cluster).favour(4)
    traffic.start_service(Kubectl(server, "fleet"), replicas=3, serves_on=5)
    return cluster


@contextmanager
def losing_nothing(server, cluster, prefix):
    with traffic.Caller(server, cluster) as caller, traffic.Writer(server, cluster, prefix) as writer:
        yield
    assert (caller.failures, writer.lost(Kubectl(server, "fleet"))) == ([], set())
    assert min(caller.answered, len(writer.acknowledged)) > 50 * (cluster.master_count + cluster.node_count) / 6


@pytest.mark.main_path
def test_an_upgrade_fails_no_request_and_loses_no_write(server, client, cluster):
    kubectl, sizes = Kubectl(server, "fleet"), {"master": cluster.master_count, "worker": cluster.node_count}
    new_nodes = [f"fleet-{role}-{size + index}" for role, size in sizes.items() for index in range(size)]
    with losing_nothing(server, cluster, "upgrade"):
        operation = client.clusters.upgrade("fleet", "k8s-1.34", wait=False)
        for moment in (new_nodes[cluster.master_count // 2], "Draining fleet-worker-1"):
            wait_for_event(client, operation, moment)
            server.kill()
            server.start()
        client.operations.wait(operation.id)
    versions = [node["status"]["nodeInfo"]["kubeletVersion"] for node in kubectl.get("nodes")["items"]]
    assert versions == len(new_nodes) * ["v1.34.3"]
    assert kubectl.ready_nodes() == new_nodes
    upgraded = client.clusters.get("fleet")
    assert (upgraded.status, upgraded.coe_version, upgraded.health_status) == ("UPDATE_COMPLETE", "v1.34.3", "HEALTHY")
    assert upgraded.cluster_template_id == client.templates.get("k8s-1.34").uuid
    (snapshot,) = client.snapshots.list("fleet")
    assert (snapshot.cause, snapshot.coe_version) == ("upgrade", "v1.33.4")


def test_a_ca_rotation_fails_no_request_and_loses_no_write(server, client, cluster):
    kubectl, old_cas = Kubectl(server, "fleet"), [client.clusters.ca("fleet", kind) for kind in CAS]
    token = kubectl("create", "token", "default", "--duration=24h")
    with losing_nothing(server, cluster, "rotation"):
        client.clusters.rotate_ca("fleet", service_account_key=True)
        refused = kubectl.run("get", "nodes", "--insecure-skip-tls-verify", "--certificate-authority=")
    assert "Unauthorized" in refused.stderr or "logged in" in refused.stderr, refused.stderr
    for kind, old in zip(CAS, old_cas, strict=True):
        assert old not in client.clusters.ca("fleet", kind)
    # This goes from the API server to a kubelet.
    assert "BEGIN CERT" in Kubectl(server, "fleet")(
        "exec", "deployment/web", "--", "cat", "/var/run/secrets/kubernetes.io/serviceaccount/ca.crt"
    )
    kubectl = Kubectl(server, "fleet")
    in_pod = kubectl("exec", "deployment/web", "--", "cat", "/var/run/secrets/kubernetes.io/serviceaccount/token")
    review = {"apiVersion": "authentication.k8s.io/v1", "kind": "TokenReview"}
    verdicts = [
        json.loads(kubectl("create", "-f", "-", "-o", "json", stdin=json.dumps(review | {"spec": {"token": item}})))
        for item in (token.strip(), in_pod)
    ]
    assert [item["status"].get("authenticated", False) for item in verdicts] == [False, True]
    assert client.snapshots.list("fleet")[0].cause == "rotation"
    client.clusters.delete("fleet")
