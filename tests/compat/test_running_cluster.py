"""A real local cluster that the old release made, whose hub and nodes go on running that release's code."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support import host, manifests
from tests.support.kubectl import Kubectl, fetch_script, start_web
from tests.support.server import PATIENCE, eventually


@pytest.mark.main_path
def test_the_new_server_takes_it_over_as_it_is_and_can_change_it(release, tmp_path):
    host.require_nodes()
    raw, wait = manifests.write_chart(tmp_path / "raw"), {"timeout": int(5 * PATIENCE)}
    (tmp_path / "site.yaml").write_text(manifests.text(manifests.chart("kept", raw, manifests.settings(v="1"))))
    gated = manifests.pod_spec(container={"envFrom": [{"configMapRef": {"name": "gate"}}]})
    late = manifests.text(
        manifests.chart("late", raw, manifests.controller("Deployment", "late", gated), wait=wait), name="late"
    )

    with release.server(tmp_path, armada_allowed_folders=raw) as server, server.start().client() as client:
        cluster = client.clusters.create("old", template="k8s-1.34")
        kubectl, cgroup = Kubectl(server, "old"), host.cgroup_of(server, cluster)
        start_web(kubectl, "web", on="old-worker-0")
        apply = ("apply", tmp_path / "site.yaml", "--cluster", "old")
        assert server.cli(*apply).stdout == "Applied site: 1 installed\n"

        def identities():
            programs = [host.pids_of(cgroup, name) for name in ("etcd", "kube-apiserver", "kubelet", "containerd")]
            objects = [*kubectl.get("nodes")["items"], *kubectl.get("pods", "-A", "-l", "app!=late")["items"]]
            return [sorted(pids) for pids in programs], [item["metadata"]["uid"] for item in objects]

        before = identities()
        with server.http() as http, ThreadPoolExecutor() as pool:
            yaml = {"Content-Type": "application/x-yaml"}
            pool.submit(http.post, "armada/old/api/v1.0/apply", content=late, headers=yaml)
            try:
                eventually(lambda: "default/late" in (client.operations.list("old")[0].reason or ""), "the apply")
            finally:
                server.kill()

        kubectl("create", "configmap", "gate")
        release.upgrade(server).start()
        assert client.clusters.wait("old").reason == "Applied late: 1 unchanged"
        assert server.cli(*apply, env={"MOORAGE_HELM_PROGRAM": "/no/helm"}).stdout == "Applied site: 1 unchanged\n"
        assert [node.state for node in client.clusters.nodes("old")] == ["ready", "ready"]

        # The old hub starts the new node. A resize would also replace any node that looked out of date.
        client.clusters.resize("old", 2)
        assert kubectl.ready_nodes() == ["old-master-0", "old-worker-0", "old-worker-1"]
        assert kubectl.output_of("client", fetch_script("http://web"), on="old-worker-1") == "hello from web\n"
        kubectl("delete", "pod/client")
        client.clusters.resize("old", 1, nodes_to_remove=["old-worker-1"])
        assert identities() == before
        assert [item.action for item in client.operations.list("old")] == ["resize", "resize", "apply", "create"]

        client.clusters.delete("old")
        assert not list(server.home.driver_folder("local").iterdir())
        assert not any(path.exists() for path in cgroup.folders.values())


def test_the_snapshot_before_its_upgrade_is_listed_encrypted_and_restored(release, tmp_path):
    host.require_nodes()
    with release.server(tmp_path) as server, server.start().client() as client:
        cluster = client.clusters.create("old", template="k8s-1.33")
        kubectl = Kubectl(server, "old")
        kubectl("create", "secret", "generic", "kept", "--from-literal=a=b")
        client.clusters.upgrade("old", "k8s-1.34")
        kubectl("delete", "secret/kept")
        (plain,) = host.cluster_folder(server, cluster).path.glob("snapshots/*")
        server.stop()

        release.upgrade(server).start()
        (snapshot,) = client.snapshots.list("old")
        assert (snapshot.cause, plain.exists()) == ("upgrade", False)
        client.snapshots.restore("old", snapshot.id)
        assert kubectl.get("secret", "kept")["data"] == {"a": "Yg=="}
        assert kubectl.ready_nodes() == ["old-master-1", "old-worker-1"]
        client.clusters.stop("old")
        client.clusters.start("old")
        assert kubectl.output_of("after", "echo runs") == "runs\n"
