"""One real cluster through `up -f`: what it is made with, and how it changes. The tests run in order."""

import json
import os
import subprocess
import tarfile
from pathlib import Path

import pytest
import yaml

from tests.support import archives, host
from tests.support.kubectl import Kubectl, claim, pod, start_web
from tests.support.server import REPOSITORY, Server, eventually, fetch, free_port

METRICS_SERVER = os.environ.get("METRICS_SERVER")
GREET = 'read -r greeting </greeting; echo "$greeting"'


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    host.require_nodes()
    folder = tmp_path_factory.mktemp("file")
    (folder / "programs").mkdir()
    if METRICS_SERVER:
        (folder / "programs/metrics-server").write_bytes(Path(METRICS_SERVER).read_bytes())
        (folder / "programs/metrics-server").chmod(0o755)
    with Server(folder, programs_dir=folder / "programs") as server:
        server.file = folder / "project/cluster.yaml"
        (server.file.parent / "my, code").mkdir(parents=True)
        (server.file.parent / "my, code/note").write_text("from the host\n")
        (server.file.parent / "app.tar").write_bytes(image("localhost/app:1"))
        yield server


def image(name):
    return archives.tar(archives.Image(name, host.program("busybox").read_bytes()).docker_files([name]))


def up(server, *flags, status=0, **changes):
    spec = (yaml.safe_load(server.file.read_text()) if server.file.exists() else {}) | changes
    server.file.write_text(yaml.safe_dump(spec))
    return server.cli("up", "-f", server.file, *flags, status=status)


@pytest.mark.main_path
def test_a_cluster_is_made_from_its_file(server):
    labels = {"kubelet_options": "--max-pods=50", "kubeproxy_options": "--metrics-bind-address=127.0.0.1:10299"}
    labels |= {"admission_control_list": "DenyServiceExternalIPs", "kubelet_option": True}
    mounts = [{"host": "my, code", "node": "/src", "read_only": True}]
    made = up(
        server,
        name="team",
        labels=labels,
        mounts=mounts,
        images=["app.tar"],
        ports=[{"host": (port := free_port()), "node": 30080}],
    )
    assert made.stderr.count("kubelet_option is stored, but has no effect on the local driver here; did you mean") == 1
    server.kubectl = kubectl = Kubectl(server, "team")
    assert {node["status"]["capacity"]["pods"] for node in kubectl.get("nodes")["items"]} == {"50"}
    assert kubectl.output_of("app", GREET, image="localhost/app:1") == "localhost/app:1\n"
    mounted = {
        "container": {"volumeMounts": [{"name": "src", "mountPath": "/src"}]},
        "volumes": [{"name": "src", "hostPath": {"path": "/src"}}],
    }
    script = "cat /src/note; touch /src/new 2>&1; wget -qO- 127.0.0.1:10299/proxyMode"
    assert (
        kubectl.output_of("reader", script, hostNetwork=True, **mounted)
        == "from the host\ntouch: /src/new: Read-only file system\nnftables"
    )
    start_web(kubectl, "web", on=None)
    assert (
        "external IPs is denied"
        in kubectl.run("patch", "service/web", "-p", '{"spec": {"externalIPs": ["192.0.2.1"]}}').stderr
    )
    kubectl("create", "service", "nodeport", "front", "--tcp=8080", "--node-port=30080")
    kubectl("set", "selector", "service/front", "app=web")
    eventually(
        lambda: not subprocess.run([host.program("busybox"), "wget", "-qO-", f"127.0.0.1:{port}"]).returncode,
        "the port",
    )
    assert fetch(f"http://127.0.0.1:{port}").text == "hello from web\n"
    assert up(server).stdout.startswith("team is as the file says\n")


def test_a_repeat_shows_its_changes_and_makes_them(server):
    group = {
        "name": "batch",
        "node_labels": {"tier": "batch"},
        "node_taints": [{"key": "batch", "effect": "NoSchedule"}],
    }
    planned = up(server, "--dry-run", nodegroups=[group], ports=[], manifest=str(REPOSITORY / "examples/shop"))
    assert "  - Change the labels: no local_ports\n  - Add the node group batch, of 1\n" in planned.stdout
    assert (nodes := server.kubectl.ready_nodes()) == ["team-master-0", "team-worker-0"]
    assert "Applied shop: 2 installed" in up(server).stdout
    assert server.kubectl.ready_nodes() == ["team-batch-0", *nodes]
    assert up(server).stdout.startswith("team is as the file says\nApplied shop: 2 unchanged")
    assert "give the group a new name" in up(server, nodegroups=[group | {"flavor_id": "m1.small"}], status=1).stderr
    assert "nodes of batch would be lost" in up(server, nodegroups=[], manifest=None).stderr
    assert server.kubectl.ready_nodes() == nodes


def test_a_bad_flag_fails_in_the_programs_words_and_the_old_nodes_serve_on(server):
    labels, nodes = yaml.safe_load(server.file.read_text())["labels"], server.kubectl.ready_nodes()
    for key, words in (("kubelet_options", "unknown flag: --no"), ("kubeapi_options", "unknown flag: --no")):
        assert words in up(server, labels=labels | {key: "--no=1"}, status=1).stderr
    # Only a start finds this one out.
    failed = up(server, labels=labels | {"admission_control_list": "NoSuchPlugIn"}, status=1)
    assert 'plugin \\"NoSuchPlugIn\\" is unknown' in failed.stderr
    assert server.kubectl.ready_nodes() == nodes
    assert "is as the file says" in up(server, labels=labels).stdout

    up(server, labels=labels | {"kubescheduler_options": "--v=3"})
    assert server.kubectl.ready_nodes() == ["team-master-2", "team-worker-0"]
    assert 'FLAG: --v="3"' in server.cli("cluster", "logs", "team", "--program", "kube-scheduler", "-n", 9999).stdout


def test_the_logs_are_bundled(server, tmp_path):
    server.cli("cluster", "logs", "team", "--bundle", tmp_path / "logs.tar.gz")
    with tarfile.open(tmp_path / "logs.tar.gz") as bundle:
        assert {"team-worker-0/kubelet.log", "team-worker-0/containerd.log"} < {*bundle.getnames()}
    assert "has no node 'other'" in server.cli("cluster", "logs", "team", "--node", "other", status=1).stderr


def test_images_come_from_standard_input_and_from_an_engine(server, tmp_path):
    command = [server.program, "cluster", "load-image", "team", "-"]
    subprocess.run(command, input=image("localhost/piped:1"), env=server.env, check=True)
    # A stand-in for the two commands that we use, as no engine can run here.
    (tmp_path / "saved").write_bytes(image("localhost/built:1"))
    script = (
        f'#!/bin/sh\ncase "$*" in "save -- localhost/built:1") cat {tmp_path}/saved;; *built:1) ;; *) exit 1;; esac\n'
    )
    (tmp_path / "podman").write_text(script)
    (tmp_path / "podman").chmod(0o755)
    env = {"PATH": f"{tmp_path}:/bin", "DOCKER_HOST": f"unix://{tmp_path}/none"}
    server.cli("cluster", "load-image", "team", "localhost/built:1", env=env)
    assert "podman says" in server.cli("cluster", "load-image", "team", "other:1", env=env, status=2).stderr
    for name in ("piped", "built"):
        assert server.kubectl.output_of(name, GREET, image=f"localhost/{name}:1") == f"localhost/{name}:1\n"


def test_volumes_outlast_a_shrink_to_no_nodes(server):
    kubectl = server.kubectl
    kubectl.apply(claim("notes"))
    kubectl.output_of("writer", "echo kept > /data/note", claim="notes")
    planned = server.cli("cluster", "resize", "team", 0, "--dry-run").stdout
    assert "the data of default/notes is kept for the group's next node" in planned
    assert "team-worker-0" in kubectl.ready_nodes()
    server.cli("cluster", "resize", "team", 0)
    server.cli("cluster", "resize", "team", 1)
    assert kubectl.output_of("later", "cat /data/note", claim="notes") == "kept\n"


def test_a_shrink_asks_on_a_terminal_before_it_loses_data(server):
    node = server.kubectl.ready_nodes()[-1]
    here = {
        "nodeSelectorTerms": [
            {"matchExpressions": [{"key": "kubernetes.io/hostname", "operator": "In", "values": [node]}]}
        ]
    }
    spec = {
        "capacity": {"storage": "1Gi"},
        "accessModes": ["ReadWriteOnce"],
        "local": {"path": "/tmp"},
        "storageClassName": "own",
    }
    volume = {
        "apiVersion": "v1",
        "kind": "PersistentVolume",
        "metadata": {"name": "own"},
        "spec": spec | {"nodeAffinity": {"required": here}},
    }
    server.kubectl.apply(volume, claim("tied", storageClassName="own"))
    eventually(lambda: server.kubectl.get("pvc", "tied")["status"]["phase"] == "Bound", "the claim")
    ours, theirs = os.openpty()
    os.write(ours, b"n\n")
    command = [server.program, "cluster", "resize", "team", "0"]
    asked = subprocess.run(command, stdin=theirs, env=server.env, capture_output=True, text=True)
    os.close(ours), os.close(theirs)
    assert (asked.returncode, f"default/tied would be lost with {node}" in asked.stderr) == (1, True)
    assert node in server.kubectl.ready_nodes()


def test_healing_frees_a_dead_nodes_pods_at_once(server):
    server.cli("cluster", "update", "team", "--label", "auto_healing_enabled=true")
    server.kubectl.apply(pod("stuck", "sleep 3600", terminationGracePeriodSeconds=3600))
    server.kubectl.wait_ready("stuck")
    with server.client() as client:
        host.power_off(host.cgroup_of(server, client.clusters.get("team")).child(server.kubectl.ready_nodes()[-1]))
        eventually(lambda: client.operations.list()[0].action == "heal", "healing")
        client.clusters.wait("team")
    assert "stuck" not in server.kubectl("get", "pods")


def test_only_admins_open_the_host(server):
    server.configure(local_allow_non_admins=True)
    server.cli("server", "restart")
    env = {"MOORAGE_URL": server.url, "MOORAGE_TOKEN": server.add_user("dev", "team", "member")}
    for label in ("local_mounts=/etc:/host", f"local_ports={free_port()}:30080"):
        assert "Only an admin" in server.cli("cluster", "create", "own", "--label", label, env=env, status=1).stderr


@pytest.mark.skipif(not METRICS_SERVER, reason="METRICS_SERVER names no program")
def test_the_real_metrics_server_feeds_top_and_an_autoscaler(server):
    kubectl = server.kubectl
    server.cli("cluster", "update", "team", "--label", "metrics_server_enabled=true")
    eventually(lambda: kubectl.run("top", "nodes").stdout.count("Mi") == 2, "the nodes' metrics")
    kubectl("create", "deployment", "busy", "--image=localhost/busybox:1", "--", "sh", "-c", "while :; do :; done")
    kubectl("set", "resources", "deployment/busy", "--requests=cpu=10m", "--limits=cpu=50m")
    kubectl("autoscale", "deployment/busy", "--max=2", "--cpu=50%")
    eventually(
        lambda: json.loads(kubectl("get", "deployment/busy", "-ojson"))["spec"]["replicas"] == 2, "the autoscaler", 300
    )
