"""One swarm of three managers, from `moorage up` to `moorage down`. The tests run in this order."""

from pathlib import Path
from types import SimpleNamespace

import pytest

from moorage.client import ApiError
from moorage.drivers.local.runtime import daemon
from moorage.model.errors import MoorageError
from tests.support import archives, host
from tests.support.server import REPOSITORY, eventually
from tests.swarm.docker import BUSYBOX, Docker

MANAGERS = [f"reef-master-{number}" for number in range(3)]
ON_WORKERS = "--constraint=node.role==worker"


@pytest.fixture(scope="module")
def reef(server):
    before = host.shared_state()
    said = server.cli("up", "reef", "--template", "swarm", "--masters", 3, "--nodes", 1).stdout
    with server.client() as client:
        cluster = client.clusters.get("reef")
    folder = host.cluster_folder(server, cluster)
    return SimpleNamespace(before=before, said=said, cluster=cluster, folder=folder, docker=Docker(server, "reef"))


@pytest.fixture(scope="module", autouse=True)
def cove(server, only_main_path):
    """A lone manager, under Magnum's other name for a swarm. Its CA is replaced while the other tests run."""
    if only_main_path:
        return None
    with server.client() as client:
        client.templates.create("mode", coe="swarm-mode", image_id="swarm", network_driver="docker")
        client.clusters.create("cove", template="mode", node_count=0)
        docker = Docker(server, "cove")
        docker.start_service("web")
        return docker, client.clusters.rotate_ca("cove", wait=False)


def messages(operation):
    return [event.message for event in operation.events]


def wait_for_health(client, status):
    return eventually(lambda: (found := client.clusters.get("reef")).health_status == status and found, status)


@pytest.mark.main_path
def test_a_service_runs_across_nodes_on_an_overlay_network(reef):
    docker = reef.docker
    assert "Docker Swarm v" in reef.said
    assert "docker node ls" in reef.said
    assert (reef.cluster.status, reef.cluster.health_status) == ("CREATE_COMPLETE", "HEALTHY")
    assert (docker.env["DOCKER_HOST"], docker.env["DOCKER_TLS_VERIFY"]) == (reef.cluster.api_address, "1")
    assert docker.nodes() == dict.fromkeys([*MANAGERS, "reef-worker-0"], "Ready Active")

    docker("network", "create", "--driver", "overlay", "--attachable", "net")
    docker.start_service("web", "--replicas=4")
    assert docker.wait_for("web", 4) == [*MANAGERS, "reef-worker-0"]
    docker.start_service("far", "--network=net", "--endpoint-mode=dnsrr", ON_WORKERS, "--hostname={{.Node.Hostname}}")
    docker.wait_for("far", 1)
    # This container runs on a manager.
    script = "for try in $(seq 60); do timeout 5 wget -qO- far:8080 && break; sleep 0.5; done"
    assert docker("run", "--rm", "--init", "--network=net", BUSYBOX, "sh", "-c", script) == "reef-worker-0\n"
    docker("service", "rm", "far")
    assert host.shared_state() == reef.before


@pytest.mark.main_path
def test_only_a_clients_certificate_opens_the_api(reef, tmp_path):
    secrets = Path(f"/proc/{daemon.holder(reef.folder.node_lock('reef-worker-0'))}/root/etc/docker/pki")
    assert sorted(path.name for path in secrets.iterdir()) == ["ca.crt", "server.crt", "server.key"]
    (tmp_path / "ca.pem").write_text((secrets / "ca.crt").read_text())
    assert "tls:" in reef.docker.run("node", "ls", DOCKER_CERT_PATH=str(tmp_path)).stderr.lower()
    (tmp_path / "cert.pem").write_text((secrets / "server.crt").read_text())
    (tmp_path / "key.pem").write_text((secrets / "server.key").read_text())
    assert "tls:" in reef.docker.run("node", "ls", DOCKER_CERT_PATH=str(tmp_path)).stderr.lower()


def test_what_needs_kubernetes_is_refused(reef, server, client):
    refused = server.cli("apply", REPOSITORY / "examples/shop/manifest.yaml", "--cluster", "reef", status=1)
    assert "does not run Kubernetes" in refused.stderr
    with server.http() as http:
        reply = http.post("/armada/reef/api/v1.0/apply", content="{}", headers={"Content-Type": "application/x-yaml"})
    assert reply.status_code == 400
    assert "Manifests need Kubernetes, and the cluster reef runs swarm" in reply.text
    with pytest.raises(MoorageError, match="no kubeconfig"):
        client.clusters.kubeconfig("reef")
    for words, call in {
        "need Kubernetes": lambda: client.nodegroups.create("reef", "gpu", node_labels={"gpu": "yes"}),
        "cannot run swarm": lambda: client.nodegroups.create("reef", "other", image_id="k8s-1.34"),
        "coe": lambda: client.clusters.upgrade("reef", "k8s-1.34"),
    }.items():
        with pytest.raises(ApiError, match=words) as caught:
            call()
        assert caught.value.status == 400


@pytest.mark.main_path
def test_a_new_worker_has_the_loaded_images_and_a_leaving_one_is_drained(reef, client, tmp_path):
    docker, shell = reef.docker, host.program("busybox").read_bytes()
    for kind, files in {
        "oci": archives.Image("one", shell).oci_files("localhost/oci:1"),
        "saved": archives.Image("two", shell).docker_files(["localhost/saved:1"]),
    }.items():
        (tmp_path / kind).write_bytes(archives.tar(files))
        client.clusters.load_image("reef", tmp_path / kind)
    client.clusters.resize("reef", 2)
    for name in ("oci", "saved"):
        docker(
            *("service", "create", "--detach", "--name", name, "--constraint=node.hostname==reef-worker-1"),
            *("--stop-grace-period=0s", "--stop-signal=KILL", f"localhost/{name}:1", "sh", "-c", "sleep 600"),
        )
    assert docker.wait_for("oci", 1) == docker.wait_for("saved", 1) == ["reef-worker-1"]

    said = messages(client.clusters.resize("reef", 1, nodes_to_remove=["reef-worker-0"]))
    assert any(words.startswith("Waiting for web.") for words in said), said
    assert len(docker.running("web")) == 4
    assert "reef-worker-0" not in {*docker.running("web"), *docker.nodes()}
    docker("service", "rm", "oci", "saved")


def test_a_cancelled_drain_gives_the_node_back(reef, client):
    docker = reef.docker
    docker.start_service("slow", ON_WORKERS, "--stop-grace-period=1h", script="sleep 600")
    docker.wait_for("slow", 1)
    operation = client.clusters.resize("reef", 0, wait=False)
    waiting = "Waiting for slow.1 to stop on reef-worker-1"
    eventually(lambda: waiting in messages(client.operations.get(operation.id)), waiting)
    client.operations.cancel(operation.id)
    eventually(lambda: docker.nodes()["reef-worker-1"] == "Ready Active", "the node to take tasks again")
    client.clusters.resize("reef", 1)
    docker("service", "rm", "slow")


def test_a_hung_node_is_unhealthy(reef, server, client):
    with host.frozen(host.cgroup_of(server, reef.cluster).child("reef-worker-1"), "dockerd"):
        reason = wait_for_health(client, "UNHEALTHY").health_status_reason
    assert (reason["api"], reason["reef-worker-1.Ready"], reason["reef-master-0.Ready"]) == ("ok", "False", "True")
    wait_for_health(client, "HEALTHY")


def test_after_a_rotation_the_old_certificate_is_refused(cove, server, client, tmp_path):
    docker, rotation = cove
    client.operations.wait(rotation.id)
    (tmp_path / "ca.pem").write_text(client.clusters.ca("cove"))
    assert "tls:" in docker.run("--tlscacert", tmp_path / "ca.pem", "node", "ls").stderr.lower()
    docker = Docker(server, "cove")
    assert docker.nodes() == {"cove-master-3": "Ready Active"}
    assert docker.running("web") == ["cove-master-3"]
    client.clusters.delete("cove")


def test_an_upgrade_replaces_every_node_and_outlives_the_server(reef, server, client):
    docker, swarm_id = reef.docker, reef.docker("info", "--format", "{{.Swarm.Cluster.ID}}")
    client.templates.create("next", coe="swarm", image_id="swarm", insecure_registry="registry.test:5000")
    operation = client.clusters.upgrade("reef", "next", wait=False)
    eventually(lambda: "Draining reef-master-1" in messages(client.operations.get(operation.id)), "the second drain")
    server.kill()
    server.start()
    said = messages(client.operations.wait(operation.id))
    assert not [words for words in said if "etcd" in words]
    new = ["reef-master-3", "reef-master-4", "reef-master-5", "reef-worker-2"]
    assert docker.nodes() == dict.fromkeys(new, "Ready Active")
    assert len(docker.running("web")) == 4
    assert docker("info", "--format", "{{.Swarm.Cluster.ID}}") == swarm_id
    assert "registry.test:5000" in docker("info")


def test_it_comes_back_after_a_reboot(reef, server, client):
    nodes = reef.docker.nodes()
    server.kill()
    host.power_off(host.cgroup_of(server, reef.cluster))
    server.start()
    server.cli("up", "reef")
    assert reef.docker.nodes() == nodes
    reef.docker.start_service("after", "--mode=global")
    assert reef.docker.wait_for("after", 4) == sorted(nodes)
    assert "web" in reef.docker("service", "ls")


@pytest.mark.main_path
def test_down_leaves_nothing(reef, server):
    cgroup = host.cgroup_of(server, reef.cluster)
    pids = cgroup.pids()
    server.cli("down", "reef")
    assert not [pid for pid in pids if host.is_alive(pid)]
    left = (reef.folder.path, Path(reef.docker.env["DOCKER_CERT_PATH"]), *cgroup.folders.values())
    assert not [path for path in left if path.exists()]
    assert host.shared_state() == reef.before
    assert (
        "unset DOCKER_HOST" in server.cli("env", env={"DOCKER_CERT_PATH": reef.docker.env["DOCKER_CERT_PATH"]}).stdout
    )
