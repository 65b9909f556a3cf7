"""What stops an upgrade of a real cluster, the ways on from there, and healing."""

import pytest

from moorage.client import ApiError, OperationFailedError
from tests.support import archives, host
from tests.support.kubectl import Kubectl, claim, pod, start_web
from tests.support.server import REPOSITORY, Server, eventually, wait_for_reason

BUDGET = {
    "apiVersion": "policy/v1",
    "kind": "PodDisruptionBudget",
    "metadata": {"name": "keep-web"},
    "spec": {"maxUnavailable": 0, "selector": {"matchLabels": {"app": "web"}}},
}
# 1.33 can still serve this, and 1.34 cannot.
REMOVED_API = "admissionregistration.k8s.io/v1beta1"


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    """Its 1.33 serves an API that 1.34 removes, and its 1.34 kubelet fails on workers while `broken` exists."""
    host.require_nodes()
    folder = tmp_path_factory.mktemp("obstacles")
    wrappers = {
        ("1.33", "kube-apiserver"): f'exec PROGRAM --runtime-config={REMOVED_API}=true "$@"',
        ("1.34", "kubelet"): (
            f'case "$*" in *role=worker*) test -e {folder}/programs/k8s-1.34/broken && exit 3;; esac\nexec PROGRAM "$@"'
        ),
    }
    for (minor, name), script in wrappers.items():
        program = host.binaries().fetch([name], minor, lambda *_: None)[name].path
        path = folder / "programs" / f"k8s-{minor}" / name
        path.parent.mkdir(parents=True)
        path.write_text(f"#!/bin/sh\n{script.replace('PROGRAM', str(program))}\n")
        path.chmod(0o755)
    with Server(folder, programs_dir=folder / "programs", health_seconds=2, heal_after_seconds=1) as server:
        yield server.start()


def states(client, name):
    return {node.name: node.state for node in client.clusters.nodes(name)}


def test_pre_flight_pause_cancel_rollback_and_retry(server, client, tmp_path):
    server.cli("template", "create", "next", "--addons", REPOSITORY / "examples/shop/manifest.yaml")
    client.clusters.create("yard", template="k8s-1.33")
    kubectl = Kubectl(server, "yard")
    start_web(kubectl, "web", on=None)
    kubectl.apply(BUDGET, claim("notes"))
    kubectl.output_of("writer", "echo kept > /data/note", claim="notes")
    kubectl("get", "--raw", f"/apis/{REMOVED_API}/validatingadmissionpolicies")
    kubectl.apply(pod("loner", "sleep 1000", claim="notes"))
    kubectl.wait_ready("loner")

    plan = server.cli("cluster", "upgrade", "yard", "next", "--dry-run", status=1).stdout
    for line in (
        "3. default-worker: add 1 of k8s-1.34 (v1.34.3), then remove yard-worker-0",
        "4. Apply the add-ons of next",
        "Warning: The pod default/loner has no controller",
        "Warning: The data of default/notes moves off yard-worker-0",
        "Obstacle: The disruption budget default/keep-web can never allow a drain: maxUnavailable 0",
        f"Obstacle: The API {REMOVED_API}/validatingadmissionpolicies is in use, and Kubernetes 1.34 removes it",
    ):
        assert line in plan
    with pytest.raises(ApiError, match=r"No node was touched.*keep-web"):
        client.clusters.upgrade("yard", "next")
    assert [item.action for item in client.operations.list("yard")] == ["create"]

    # The new worker never comes up. The old one has served throughout, and is the one that stays.
    broken = server.log.with_name("programs") / "k8s-1.34/broken"
    broken.touch()
    failed = server.cli("cluster", "upgrade", "yard", "next", "--force", "--rollback", status=1).stderr
    assert "yard-worker-1: kubelet keeps stopping" in failed
    cluster = client.clusters.get("yard")
    assert cluster.status == "ROLLBACK_COMPLETE"
    assert "is never downgraded: it stays at v1.34.3" in cluster.status_reason
    assert kubectl.ready_nodes() == ["yard-master-1", "yard-worker-0"]
    with pytest.raises(ApiError, match="never downgraded"):
        client.clusters.upgrade("yard", "k8s-1.33")
    broken.unlink()

    # Force overrides no budget.
    operation = client.clusters.upgrade("yard", "next", force=True, wait=False)
    assert "default/web-" in wait_for_reason(client, "yard", "disruption budget keep-web")
    assert states(client, "yard") == {"yard-master-1": "ready", "yard-worker-0": "draining", "yard-worker-2": "ready"}
    server.cli("operation", "pause", operation.id)
    wait_for_reason(client, "yard", "someone to resume it")
    assert not kubectl.get("node", "yard-worker-0")["spec"].get("unschedulable")
    server.cli("operation", "resume", operation.id)
    wait_for_reason(client, "yard", "disruption budget keep-web")
    server.cli("operation", "cancel", operation.id)
    with pytest.raises(OperationFailedError, match="Cancelled on request") as cancelled:
        client.operations.wait(operation.id)
    assert any(
        "data on the disk of yard-worker-0: default/loner" in e.message for e in cancelled.value.operation.events
    )
    assert client.clusters.get("yard").status == "UPDATE_FAILED"
    assert kubectl.get("node", "yard-worker-0")["spec"].keys().isdisjoint({"unschedulable", "taints"})

    kubectl("delete", "pdb", "keep-web")
    said = [event.message for event in client.clusters.upgrade("yard", "next").events]
    assert "Removing yard-worker-0; the data of default/notes moves to yard-worker-2" in said
    assert kubectl.output_of("reader", "cat /data/note", claim="notes") == "kept\n"
    assert kubectl.get("deployment", "shop-front", "-n", "shop")["status"]["readyReplicas"] == 2
    kubectl("delete", "pod/writer", "pod/reader", "pvc/notes", "--ignore-not-found")
    eventually(lambda: not kubectl.get("pv")["items"], "the heir to delete the volume")
    client.clusters.delete("yard")


def test_health_and_healing(server, client, tmp_path):
    server.cli("template", "create", "shop", "--addons", REPOSITORY / "examples/shop/manifest.yaml")
    cluster = client.clusters.create("ward", template="shop", node_count=2, labels={"auto_healing_enabled": "true"})
    kubectl, cgroup = Kubectl(server, "ward"), host.cgroup_of(server, cluster)
    assert kubectl.get("deployment", "shop-front", "-n", "shop")["status"]["readyReplicas"] == 2
    names = ("ward-master-0", "ward-worker-0", "ward-worker-1")
    assert cluster.health_status == "HEALTHY"
    assert cluster.health_status_reason == {"api": "ok", **{f"{name}.Ready": "True" for name in names}}
    image = archives.Image("", host.program("busybox").read_bytes())
    (tmp_path / "image.tar").write_bytes(archives.tar(image.docker_files(["localhost/loaded:1"])))
    client.clusters.load_image("ward", tmp_path / "image.tar")

    def newest_is(action):
        return client.operations.list("ward")[0].action == action and client.clusters.wait("ward")

    host.power_off(cgroup.child("ward-worker-0"))
    eventually(lambda: newest_is("heal"), "the healing")
    assert kubectl.ready_nodes() == ["ward-master-0", "ward-worker-1", "ward-worker-2"]
    assert kubectl.output_of("later", "echo here", image="localhost/loaded:1", on="ward-worker-2") == "here\n"

    # Most nodes at once are started again, and none is replaced.
    host.power_off(cgroup.child("ward-worker-1"), cgroup.child("ward-worker-2"))
    eventually(lambda: newest_is("restart"), "the restart")
    assert kubectl.ready_nodes() == ["ward-master-0", "ward-worker-1", "ward-worker-2"]

    with host.frozen(cgroup, "kube-apiserver"):
        eventually(lambda: client.clusters.get("ward").health_status == "UNHEALTHY", "the bad news")
        assert client.clusters.get("ward").health_status_reason == {"api": "it does not answer"}
    eventually(lambda: client.clusters.get("ward").health_status == "HEALTHY", "the good news")
    client.clusters.delete("ward")
