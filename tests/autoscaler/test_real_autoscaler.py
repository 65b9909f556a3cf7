"""Kubernetes' own cluster-autoscaler, from the path in CLUSTER_AUTOSCALER, on a real local cluster."""

import os
import shutil

import pytest

from tests.support import host
from tests.support.kubectl import Kubectl, names, pod
from tests.support.server import PATIENCE, Server, eventually, free_port


def test_a_pending_pod_grows_a_group_from_none_and_the_idle_node_leaves(tmp_path):
    if not (program := os.environ.get("CLUSTER_AUTOSCALER")):
        pytest.fail("Set CLUSTER_AUTOSCALER to the path of a cluster-autoscaler with the provider externalgrpc")
    host.require_nodes()
    (programs := tmp_path / "programs").mkdir()
    shutil.copy(program, programs / "cluster-autoscaler")
    own = {"programs_dir": programs, "autoscaler_port": free_port(), "autoscaler_idle_seconds": 5}
    with Server(tmp_path, **own) as server, server.start().client() as client:
        client.clusters.create("c", template="k8s-1.34", node_count=0)
        pool = {"node_labels": {"pool": "batch"}, "labels": {"auto_scaling_enabled": "true"}}
        client.nodegroups.create("c", "batch", node_count=0, max_node_count=2, flavor_id="m1.small", **pool)
        kubectl = Kubectl(server, "c")
        try:
            # Each needs a node of its own, and the bound leaves room for two.
            most_of_a_node = {"resources": {"requests": {"cpu": "600m"}}}
            jobs = [
                pod(f"job-{n}", "sleep 9999", container=most_of_a_node, nodeSelector={"pool": "batch"})
                for n in range(3)
            ]
            kubectl.apply(*jobs)

            def phases():
                return sorted(item["status"]["phase"] for item in kubectl.get("pods")["items"])

            eventually(lambda: phases() == ["Pending", "Running", "Running"], "two nodes", 2 * PATIENCE)
            assert client.nodegroups.get("c", "batch").node_count == 2
            server.kill()
            server.start()
            kubectl("delete", "pods", "--all")
            eventually(lambda: names(kubectl, "nodes") == ["c-master-0"], "the idle nodes to leave", 3 * PATIENCE)
        finally:
            print(kubectl.run("logs", "-n", "kube-system", "deployment/cluster-autoscaler", "--tail=60").stdout)
        client.clusters.wait("c")
        resizes = [client.operations.get(item.id) for item in client.operations.list("c") if item.action == "resize"]
        assert {(item.state, item.events[0].message[:28]) for item in resizes} == {
            ("succeeded", "The autoscaler resizes batch")
        }
        assert client.nodegroups.get("c", "batch").node_count == 0
        assert client.audit()[0].user_id == "autoscaler"

        client.nodegroups.delete("c", "batch")
        assert "cluster-autoscaler" not in kubectl("get", "deployments,secrets", "-n", "kube-system")
