"""What the guest runs, as root and as other users."""

import json
import os
from pathlib import Path

import pytest

from moorage.drivers.local.runtime import cgroups
from tests.support import archives, host
from tests.support.kubectl import HOG, Kubectl, claim, fetch_script, pod, start_web
from tests.support.server import Server, eventually


@pytest.fixture
def server(tmp_path):
    assert cgroups.is_unified()
    with Server(tmp_path) as server:
        yield server


def make(server, *arguments):
    print(server.cli("doctor").stdout)
    print(server.cli("up", *arguments, "--no-wait").stdout)
    with server.client() as client:
        client.clusters.wait("demo", timeout=900)
        return client.clusters.get("demo")


def assert_down_leaves_nothing(server, cluster):
    cgroup = host.cgroup_of(server, cluster)
    pids = cgroup.pids()
    server.cli("down", "--all")
    assert not [pid for pid in pids if host.is_alive(pid)]
    assert not cgroup.unified_folder.exists()
    assert not list(server.home.driver_folder("local").iterdir())


def test_whole_cluster(server, tmp_path):
    before = {key: value for key, value in host.shared_state().items() if "conntrack" not in key}
    server.start()
    server.cli("template", "create", "small", "--flavor", "m1.small")
    cluster = make(server, "--template", "small")
    assert host.cluster_folder(server, cluster).read().mode == ("rootless" if os.geteuid() else "root")
    worker = host.cgroup_of(server, cluster).unified_folder / "demo-worker-0"
    assert (worker / "cpu.max").read_text().split() == ["100000", "100000"]

    kubectl = Kubectl(server, "demo")
    start_web(kubectl, "web", on="demo-worker-0")
    from_master = {"on": "demo-master-0", "tolerations": [{"operator": "Exists"}]}
    assert kubectl.output_of("client", fetch_script("http://web"), **from_master) == "hello from web\n"
    assert kubectl("exec", "deployment/web", "--", "echo", "inside") == "inside\n"
    kubectl.apply(claim("notes"), pod("hog", HOG))
    kubectl.output_of(
        "writer", "mkdir /data/d; echo kept >/data/d/f", claim="notes", securityContext={"runAsUser": 1234}
    )
    assert kubectl.ending_of("hog")["exitCode"] == 137
    (tmp_path / "image.tar").write_bytes(archives.tar(archives.Image("hello").docker_files(["app:1"])))
    server.cli("cluster", "load-image", "demo", tmp_path / "image.tar")

    host.power_off(host.cgroup_of(server, cluster))
    with server.client() as client:
        eventually(lambda: client.clusters.get("demo").status == "UPDATE_COMPLETE", "the restart")
    assert kubectl.output_of("reader", "cat /data/d/f", claim="notes") == "kept\n"

    server.cli("template", "create", "next", "--flavor", "m1.small", "--insecure-registry", "registry.test:5000")
    server.cli("cluster", "upgrade", "demo", "next")
    assert kubectl.ready_nodes() == ["demo-master-1", "demo-worker-1"]
    assert kubectl.output_of("later-reader", "cat /data/d/f", claim="notes") == "kept\n"
    assert not worker.exists()

    assert_down_leaves_nothing(server, cluster)
    assert before.items() <= host.shared_state().items()


def test_named_cgroup(server):
    server.configure(local_cgroup_parent="/sys/fs/cgroup/lent")
    cluster = make(server)
    assert host.cgroup_of(server, cluster).unified_folder.parent == Path("/sys/fs/cgroup/lent")
    assert Kubectl(server, "demo").output_of("hello", "echo hello") == "hello\n"
    assert_down_leaves_nothing(server, cluster)


def test_control_plane_alone(server):
    refusal = server.cli("up", status=1).stderr
    assert all(part in refusal for part in ("systemd manager", "/etc/subuid", "--nodes 0"))
    server.cli("up", "--nodes", "0")
    assert json.loads(Kubectl(server, "demo")("get", "nodes", "-o", "json"))["items"] == []
