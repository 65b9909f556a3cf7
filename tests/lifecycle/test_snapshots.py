"""One real cluster's snapshots, restores and sleep. The tests run in order."""

import json
import re
import shutil
import subprocess
import time
from contextlib import contextmanager
from types import SimpleNamespace

import pytest

from moorage.client import ApiError, OperationFailedError
from tests.hosts import workloads
from tests.support import host, object_store
from tests.support.kubectl import Kubectl, fetch_script, names, start_web
from tests.support.server import PATIENCE, Server, eventually, fetch

PASSWORD = "correct-horse-battery"


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    host.require_nodes()
    with Server(tmp_path_factory.mktemp("snapshots"), health_seconds=0.5) as server, server.start().client() as client:
        cluster = client.clusters.create("c", template="k8s-1.34")
        kubectl = Kubectl(server, "c")
        kubectl("create", "secret", "generic", "kept", f"--from-literal=password={PASSWORD}")
        start_web(kubectl, "web", on=None)
        site = SimpleNamespace(server=server, client=client, cluster=cluster, kubectl=kubectl)
        site.volume, site.folder = workloads.start_keeper(kubectl), host.cluster_folder(server, cluster)
        site.snapshot = json.loads(server.cli("snapshot", "create", "c", "-o", "json").stdout)["id"]
        yield site


@contextmanager
def settings(site, **changed):
    before = dict(site.server.env)
    site.server.stop()
    site.server.configure(**changed)
    try:
        yield site.server.start()
    finally:
        site.server.stop()
        site.server.env = before
        site.server.start()


def with_kills(site, operation):
    """At each new step."""
    seen = set()

    def has_ended():
        now = site.client.operations.get(operation.id)
        if new := {" ".join(event.message.split()[:2]) for event in now.events} - seen:
            seen.update(new)
            site.server.kill()
            site.server.start()
        return now.finished_at and now

    assert (ended := eventually(has_ended, "the operation", 5 * PATIENCE)).state == "succeeded", ended.reason


def assert_whole(site, nodes):
    cluster = site.client.clusters.get("c")
    assert (cluster.status, cluster.health_status) == ("UPDATE_COMPLETE", "HEALTHY")
    assert (cluster.api_address, names(site.kubectl, "nodes")) == (site.cluster.api_address, nodes)
    assert site.kubectl.get("secret", "kept")["data"]
    assert site.kubectl.output_of("after", fetch_script("http://web"), on=nodes[-1]) == "hello from web\n"
    site.kubectl("delete", "pod/after")
    assert workloads.kept(site.kubectl) == site.volume


def problems(site):
    return dict(re.findall(r'snapshot_problems{problem="(\w+)"} (\d)', fetch(f"{site.server.url}/metrics").text))


@pytest.mark.main_path
def test_a_snapshot_is_encrypted_and_its_download_is_plain_etcds(site, tmp_path):
    (stored,) = site.server.home.snapshots.glob("*/*")
    assert b"/registry/" not in stored.read_bytes()
    plain, key = tmp_path / "c.db", tmp_path / "key.json"
    site.server.cli("snapshot", "download", "c", site.snapshot[:8], plain, "--encryption-config", key)
    subprocess.run([host.program("etcdctl"), "snapshot", "restore", plain], cwd=tmp_path, check=True)
    assert b"/registry/secrets/default/kept" in plain.read_bytes()
    assert PASSWORD.encode() not in plain.read_bytes()
    assert json.loads(key.read_text())["kind"] == "EncryptionConfiguration"
    assert not list(site.server.home.uploads.iterdir())


@pytest.mark.main_path
def test_a_restore_asks_first_and_brings_back_objects_on_todays_nodes(site):
    kubectl = site.kubectl
    kubectl("delete", "secret/kept", "service/web")
    kubectl("create", "configmap", "later")
    site.client.clusters.resize("c", 2)
    revision = int(kubectl.get("configmap", "later")["metadata"]["resourceVersion"])
    refusal = site.server.cli("snapshot", "restore", "c", site.snapshot, status=1).stderr
    assert "contents of volumes are not part" in refusal
    assert "later" in names(kubectl, "configmaps")

    site.server.cli("snapshot", "restore", "c", site.snapshot, "--yes")
    assert "later" not in names(kubectl, "configmaps")
    assert_whole(site, ["c-master-0", "c-worker-0", "c-worker-1"])
    assert [item.cause for item in site.client.snapshots.list("c")] == ["restore", "request"]
    assert int(json.loads(kubectl("get", "--raw=/api/v1/namespaces"))["metadata"]["resourceVersion"]) > revision + 10**9
    site.client.clusters.resize("c", 1, nodes_to_remove=["c-worker-1"])


@pytest.mark.main_path
def test_a_stopped_cluster_runs_nothing_and_comes_back_as_it_was(site):
    pids = host.cgroup_of(site.server, site.cluster).pids()
    site.server.cli("cluster", "stop", "c")
    site.server.stop()
    site.server.start()  # It would restart a cluster that had merely died before it serves.
    assert (list(filter(host.is_alive, pids)), host.pids_mentioning(site.folder.path)) == ([], [])
    assert site.client.operations.list("c")[0].action == "stop"
    assert "is stopped" in site.server.cli("snapshot", "create", "c", status=1).stderr
    site.server.cli("up", "c")
    assert_whole(site, ["c-master-0", "c-worker-0"])


def test_a_damaged_snapshot_or_one_of_another_version_touches_nothing(site):
    snapshot, (etcd,) = (
        site.client.snapshots.create("c"),
        host.pids_of(host.cgroup_of(site.server, site.cluster), "etcd"),
    )
    (stored,) = site.server.home.snapshots.glob(f"*/{snapshot.id}*")
    stored.write_bytes(stored.read_bytes()[:-100])
    with pytest.raises(OperationFailedError, match="is damaged"):
        site.client.snapshots.restore("c", snapshot.id)
    site.server.sql(f"UPDATE snapshots SET coe_version = 'v1.35.0' WHERE uuid = '{snapshot.id}'")
    with pytest.raises(ApiError, match="choose another snapshot"):
        site.client.snapshots.restore("c", snapshot.id)
    site.client.snapshots.delete("c", snapshot.id)
    assert (host.is_alive(etcd), stored.exists()) == (True, False)


def test_a_restore_after_the_loss_of_every_master_goes_on_through_kills(site):
    site.client.clusters.update("c", master_count=3)
    site.server.stop()
    for node in site.folder.nodes()[:3]:
        host.power_off(host.cgroup_of(site.server, site.cluster).child(node.name))
        shutil.rmtree(site.folder.node_folder(node.name))
    site.server.start()
    with_kills(site, site.client.snapshots.restore("c", site.snapshot, wait=False))
    assert_whole(site, [node.name for node in site.folder.nodes()])
    assert len(site.folder.nodes()) == 4
    site.client.clusters.update("c", master_count=1)


def test_a_sleep_may_outlast_the_certificates(site):
    with settings(site, node_certificate_seconds=60, health_seconds=3600):
        site.client.clusters.stop("c")
        site.client.clusters.start("c")
        with_kills(site, site.client.clusters.stop("c", wait=False))
        ends = max(node.certified_at for node in site.folder.nodes()) + 60
        eventually(lambda: time.time() > ends, "the certificates to run out")
    with_kills(site, site.client.clusters.start("c", wait=False))
    assert_whole(site, [node.name for node in site.folder.nodes()])


def test_scheduled_snapshots_go_to_an_object_store_and_a_failure_shows(site, tmp_path):
    def come_round():
        newest = site.client.operations.list("c")[0].id
        site.server.sql("UPDATE schedules SET next_snapshot_at = '2020-01-01 00:00:00'")
        return eventually(
            lambda: (now := site.client.operations.list("c")[0]).id != newest and now.finished_at and now, "it"
        )

    site.server.cli("cluster", "schedule", "c", "--snapshots", "0 0 29 2 *", "--keep", 2)
    with object_store.running(tmp_path) as (url, s3):
        store = {"snapshot_store": "s3://backups/moorage", "snapshot_s3_url": url, **object_store.KEYS}
        with settings(site, **store | {"snapshot_s3_secret_key": "wrong"}):
            assert come_round().state == "failed"
            eventually(
                lambda: "Cannot write s3:" in site.client.clusters.get("c").health_status_reason.get("snapshot", ""),
                "it",
            )
            assert (site.client.clusters.get("c").health_status, problems(site)["failed"]) == ("UNHEALTHY", "1")
        with settings(site, **store):
            assert [come_round().state for _ in range(3)] == ["succeeded"] * 3
            scheduled = [item.id for item in site.client.snapshots.list("c") if item.cause == "schedule"]
            stored = [item["Key"] for item in s3.list_objects_v2(Bucket="backups")["Contents"]]
            assert (len(scheduled), stored) == (
                2,
                [f"moorage/{site.cluster.uuid}/{item}.snapshot" for item in sorted(scheduled)],
            )
            site.client.snapshots.restore("c", scheduled[0])
            assert (site.client.clusters.get("c").health_status, problems(site)) == (
                "HEALTHY",
                {"failed": "0", "overdue": "0"},
            )
            site.client.clusters.delete("c")
            assert not s3.list_objects_v2(Bucket="backups")["KeyCount"]
    assert not list(site.server.home.snapshots.iterdir())
