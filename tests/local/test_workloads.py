"""One real cluster, used as its users would."""

import os
import re
import subprocess

import pytest

from tests.support import archives, host
from tests.support.kubectl import HOG, Kubectl, claim, fetch_script, pod, start_web
from tests.support.server import eventually, fetch

MASTER, FIRST, SECOND = "work-master-0", "work-worker-0", "work-worker-1"


@pytest.fixture(scope="module")
def cluster(server):
    with server.client() as client:
        return client.clusters.create("work", template="k8s-1.34", node_count=2, flavor_id="m1.small")


@pytest.fixture(scope="module")
def kubectl(server, cluster):
    return Kubectl(server, "work")


@pytest.fixture(scope="module")
def web(kubectl):
    start_web(kubectl, "web", on=FIRST)


def test_complete_means_every_node_is_ready_and_dns_runs(cluster, kubectl):
    assert (cluster.status, cluster.coe_version) == ("CREATE_COMPLETE", "v1.34.3")
    assert kubectl.ready_nodes() == [MASTER, FIRST, SECOND]
    master, *workers = kubectl.get("nodes")["items"]
    assert "node-role.kubernetes.io/control-plane" in master["metadata"]["labels"]
    assert [taint["key"] for taint in master["spec"]["taints"]] == ["node-role.kubernetes.io/control-plane"]
    assert not any(node["spec"].get("taints") for node in workers)
    assert [node["status"]["addresses"][0]["address"] for node in workers] == cluster.node_addresses
    assert kubectl.get("-n", "kube-system", "deployment", "coredns")["status"]["availableReplicas"] == 1


@pytest.mark.parametrize("node", [SECOND, FIRST])
def test_a_pod_reaches_a_service_by_its_name(kubectl, web, node):
    script = fetch_script("http://web.default.svc.cluster.local") + "\n"
    assert kubectl.output_of(f"client-{node}", script, on=node) == "hello from web\n"


def test_logs_exec_and_a_pod_that_calls_its_own_service(kubectl, web):
    assert kubectl("logs", "deployment/web") == "serving\n"
    assert kubectl("exec", "deployment/web", "--", "sh", "-c", fetch_script("http://web")) == "hello from web\n"


def test_port_forward(kubectl, web):
    command = [*kubectl.command, "port-forward", "service/web", ":80"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as forward:
        try:
            address = re.search(r"127\.0\.0\.1:\d+", forward.stdout.readline())[0]
            assert fetch(f"http://{address}").text == "hello from web\n"
        finally:
            forward.kill()


def test_a_host_port_answers_at_the_nodes_address(cluster, kubectl):
    port = {"ports": [{"containerPort": 8080, "hostPort": 8088}]}
    kubectl.apply(pod("ported", "echo ported > /tmp/index.html; httpd -f -p 8080 -h /tmp", on=FIRST, container=port))
    script = fetch_script(f"http://{cluster.node_addresses[0]}:8088")
    assert kubectl.output_of("to-host-port", script, on=SECOND) == "ported\n"


def test_a_claim_keeps_its_data_and_goes_with_it(server, cluster, kubectl):
    kubectl.apply(claim("notes"))
    kubectl.output_of("writer", "echo kept > /data/note", claim="notes", securityContext={"runAsUser": 1234})
    assert kubectl.output_of("reader", "cat /data/note", claim="notes") == "kept\n"
    (note,) = host.cluster_folder(server, cluster).path.glob("nodes/*/disk/var/lib/volumes/*/note")

    kubectl("delete", "pod/writer", "pod/reader", "pvc/notes")
    eventually(lambda: not kubectl.get("pv")["items"], "the volume to go")
    assert not note.parent.exists()


def test_a_block_claim_is_refused_with_a_reason(kubectl):
    user = pod("raw", "true", claim="raw")
    del user["spec"]["containers"][0]["volumeMounts"]
    kubectl.apply(claim("raw", volumeMode="Block"), user)
    eventually(lambda: "not block devices" in kubectl("describe", "pvc", "raw"), "the claim's event")


def test_a_flavor_is_what_the_scheduler_sees(kubectl):
    status = kubectl.get("node", FIRST)["status"]
    assert (status["allocatable"]["cpu"], status["capacity"]["memory"]) == ("1", "2Gi")


def test_a_flavor_limits_pods_that_set_no_limit(kubectl):
    kubectl.apply(pod("hog", HOG, on=SECOND))
    assert kubectl.ending_of("hog")["exitCode"] == 137
    assert SECOND in kubectl.ready_nodes()


def test_a_flavor_limits_the_processor(server, cluster, kubectl):
    folders = host.cgroup_of(server, cluster).child(FIRST).folders.values()
    quotas = [path for folder in folders for name in ("cpu.max", "cpu.cfs_quota_us") for path in folder.glob(name)]
    assert [path.read_text().split()[0] for path in quotas] == ["100000"]


def test_a_busy_master_leaves_a_workers_proxy_time_to_follow_its_pods(server, cluster):
    """A starved kube-proxy sends requests to pods that have stopped."""
    master, worker = (host.cgroup_of(server, cluster).child(name) for name in (MASTER, FIRST))

    def weight(cgroup):
        paths = (folder / name for folder in cgroup.folders.values() for name in ("cpu.weight", "cpu.shares"))
        return next(int(path.read_text()) for path in paths if path.exists())

    assert weight(worker) < weight(master) <= 2 * weight(worker)
    if os.geteuid() == 0:
        ((proxy,), (kubelet,)) = (host.pids_of(worker, name) for name in ("kube-proxy", "kubelet"))
        assert os.getpriority(os.PRIO_PROCESS, proxy) < os.getpriority(os.PRIO_PROCESS, kubelet)


def test_a_host_path_is_on_the_nodes_own_disk(server, cluster, kubectl, tmp_path):
    volumes = [{"name": "host", "hostPath": {"path": f"{tmp_path}/made", "type": "DirectoryOrCreate"}}]
    mounts = {"volumeMounts": [{"name": "host", "mountPath": "/host"}]}
    kubectl.output_of("host-path", "touch /host/file", on=FIRST, container=mounts, volumes=volumes)
    assert not (tmp_path / "made").exists()
    assert (host.cluster_folder(server, cluster).node_folder(FIRST) / f"disk{tmp_path}/made/file").exists()


@pytest.mark.parametrize(("form", "mode"), [("docker", "w:gz"), ("oci", "w")])
def test_a_loaded_image_runs_on_every_worker(server, kubectl, tmp_path, form, mode):
    image = archives.Image(f"hello from {form}", host.program("busybox").read_bytes())
    files = image.docker_files([f"{form}-app:1"]) if form == "docker" else image.oci_files(f"{form}-app:1")
    (tmp_path / "image.tar").write_bytes(archives.tar(files, mode))

    assert (
        f"docker.io/library/{form}-app:1" in server.cli("cluster", "load-image", "work", tmp_path / "image.tar").stderr
    )

    for node in (FIRST, SECOND):
        said = kubectl.output_of(f"{form}-{node}", 'read -r g </greeting; echo "$g"', on=node, image=f"{form}-app:1")
        assert said == f"hello from {form}\n"
    assert not list(server.home.uploads.iterdir())


def test_a_file_that_is_no_archive_is_refused(server, client, cluster, tmp_path):
    (tmp_path / "junk").write_bytes(os.urandom(8_000_000))
    before = client.operations.list("work")
    assert "not a whole tar archive" in server.cli("cluster", "load-image", "work", tmp_path / "junk", status=1).stderr
    assert client.operations.list("work") == before
    assert not list(server.home.uploads.iterdir())


def test_no_private_key_is_on_disk_in_clear(server, cluster):
    scanned = 0
    for path in server.home.path.rglob("*"):
        if path.is_file() and not path.is_symlink() and path.stat().st_size < 20_000_000:
            assert b"PRIVATE KEY-----" not in path.read_bytes(), path
            scanned += 1
    assert scanned > 100
    assert "PRIVATE KEY" not in server.log.read_text()


def test_only_admins_get_power_over_local_clusters(server, cluster):
    member = {"MOORAGE_TOKEN": server.add_user("mate", "admin", "member")}
    for command in (("create", "other"), ("kubeconfig", "work"), ("load-image", "work", server.log)):
        assert "no boundary between tenants" in server.cli("cluster", *command, env=member, status=1).stderr


def test_a_second_cluster_runs_beside_it_on_the_older_version(server, client, kubectl, web):
    other = client.clusters.create("Other_one.x", template="k8s-1.33", node_count=0)
    other_kubectl = Kubectl(server, other.name)
    assert other_kubectl.ready_nodes() == ["other-one-x-master-0"]
    assert "Server Version: v1.33.4" in other_kubectl("version")
    assert other_kubectl.run("get", "deployment/web").returncode != 0

    client.clusters.delete(other.uuid)
    assert kubectl("logs", "deployment/web") == "serving\n"
