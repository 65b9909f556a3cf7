"""Kubernetes all the way: each server boots its own user data, and the cluster runs pods and survives an upgrade."""

import ssl
from base64 import b64decode, b64encode
from pathlib import Path

from moorage.drivers.local.runtime import daemon
from moorage.pki import certificates
from tests.heat import images, units, validators
from tests.heat.agent import files_of
from tests.heat.world import NEEDED, refused, side_by_side
from tests.support import cloud_controller
from tests.support.kubectl import fetch_script, start_web
from tests.support.server import PATIENCE, eventually, plain_http

# Every kind of quoting, and one of Heat's placeholders.
AWKWARD = "a\"; touch /owned; '$(touch /owned) `touch /owned` ${HOME} %n \\ @SIGNAL_TOKEN@"


def private_keys(user_data):
    return [path for path, text in files_of(user_data).items() if "PRIVATE KEY" in text or "client-key-data" in text]


def in_node(nodes, name, path):
    return Path(f"/proc/{daemon.holder(nodes.folder.node_lock(name))}/root{path}")


def versions(kubectl):
    return {
        item["metadata"]["name"]: item["status"]["nodeInfo"]["kubeletVersion"] for item in kubectl.get("nodes")["items"]
    }


@side_by_side("fedora", boots=True)
def test_a_cluster_with_no_load_balancer_survives_an_upgrade(world):
    client, name = world.client, world.name
    nodes = world.boot_servers(images.kubernetes, 6443)
    for minor in ("1.33", "1.34"):
        client.templates.create(minor, image_id=f"fedora-coreos-{minor}", labels=images.LABELS, **NEEDED)
    address = client.clusters.create(name, template="1.33").api_address
    assert [validators.complaints(item["user_data"]) for item in world.servers().values()] == ["", ""]
    shown = world.openstack.all_that_heat_shows(world.caller)
    in_events = [item["event"]["resource_properties"]["user_data"] for item in shown if "event" in item]
    assert {*in_events} == {item["user_data"] for item in world.servers().values()}
    assert ([private_keys(text) for text in in_events if private_keys(text)], "PRIVATE KEY" in str(shown)) == (
        [],
        False,
    )
    held = [
        sorted(path.name for path in in_node(nodes, node, "/etc/kubernetes/pki").glob("*.key"))
        for node in (f"{name}-master-0", f"{name}-worker-0")
    ]
    assert ("kubernetes-ca.key" in held[0], held[1]) == (True, ["kube-proxy.key", "kubelet.key"])
    # A token could expire while it boots.
    assert all(files_of(text)["/etc/moorage/from-heat"].startswith("- =7B") for text in in_events)
    # Nova takes no more.
    assert max(len(b64encode(item["user_data"].encode())) for item in world.servers().values()) < 65536
    kubectl = world.kubectl()
    start_web(kubectl, "web", None)

    client.clusters.upgrade(name, "1.34")
    assert versions(kubectl) == {"fedora-master-1": "v1.34.3", "fedora-worker-1": "v1.34.3"}
    assert (world.cluster().api_address, world.cluster().coe_version) == (address, "v1.34.3")
    assert "hello from web" in kubectl.output_of("after", fetch_script("http://web"))
    (snapshot,) = client.snapshots.list(name)
    client.snapshots.download(name, snapshot.id, saved := world.folder / "saved.db")
    assert b"/registry/deployments/default/web" in saved.read_bytes()

    client.clusters.resize(name, 0)
    assert list(versions(kubectl)) == ["fedora-master-1"]
    world.delete()
    assert not list(world.server.home.snapshots.glob(f"*/{snapshot.id}*"))


@side_by_side("sleeper", boots=True)
def test_a_cluster_gives_back_every_server_and_is_restored_after_the_loss_of_its_master(world):
    client, name = world.client, world.name
    nodes = world.boot_servers(images.kubernetes, 6443)
    client.templates.create("k8s", image_id="flatcar-1.34", labels=images.LABELS, **NEEDED)
    address, kubectl = client.clusters.create(name, template="k8s").api_address, world.kubectl()
    start_web(kubectl, "web", None)

    client.clusters.stop(name)
    assert (world.servers(), world.cluster().is_stopped) == ({}, True)
    (snapshot,) = client.snapshots.list(name)
    refused(409, "starts from that snapshot", client.snapshots.delete, name, snapshot.id)
    client.clusters.start(name)
    assert list(versions(kubectl)) == [f"{name}-master-1", f"{name}-worker-1"]
    assert "hello from web" in kubectl.output_of("awake", fetch_script("http://web"))

    nodes.power_off(f"{name}-master-1")
    client.snapshots.restore(name, snapshot.id)
    assert list(versions(kubectl)) == [f"{name}-master-2", f"{name}-worker-2"]
    assert "hello from web" in kubectl.output_of("awake", fetch_script("http://web"))
    assert (world.cluster().api_address, world.cluster().health_status) == (address, "HEALTHY")
    world.delete()


@side_by_side("flatcar", boots=True)
def test_a_cluster_behind_a_load_balancer_takes_a_users_text_as_data(world):
    client, name = world.client, world.name
    nodes = world.boot_servers(images.kubernetes, 8443)
    world.openstack.cloud.add_image("coreos-1.34", os_distro="coreos", kube_version="v1.34.3")
    # Nothing listens at the proxy's address, in the cluster's own network.
    fields = {"master_lb_enabled": True, "apiserver_port": 8443, "http_proxy": "http://10.0.0.2:1", "no_proxy": AWKWARD}
    labels = {**images.LABELS, "flannel_network_cidr": "10.77.0.0/16", "flannel_use_vxlan": "false"}
    client.templates.create("old-name", image_id="coreos-1.34", labels=labels, **fields, **NEEDED)
    client.clusters.create(name, template="old-name", node_count=0)
    client.clusters.resize(name, 1)
    worker, kubectl = world.servers()["worker-0"], world.kubectl()
    assert validators.complaints(worker["user_data"]) == ""
    commands = validators.systemd_commands(worker["user_data"])
    assert "/usr/bin/env containerd --config=/etc/containerd/moorage.toml" in commands
    assert all(line.startswith(("/bin/", "/usr/bin/")) for line in commands)  # SELinux lets systemd start no others.
    assert AWKWARD in units.read(files_of(worker["user_data"]))["containerd"]["env"]["NO_PROXY"]
    assert not list(nodes.folder.path.glob("nodes/*/disk/owned"))
    assert "host-gw" in kubectl("get", "configmap", "flannel", "--namespace=kube-system", "-o", "json")
    assert "inet 10.77." in kubectl.output_of(
        "inside", "nslookup -type=a kubernetes.default.svc.cluster.local && ip address"
    )
    world.delete()


@side_by_side("mends", boots=True)
def test_a_cluster_gets_new_cas_and_has_a_dead_server_replaced(world):
    client, name = world.client, world.name
    nodes = world.boot_servers(images.kubernetes, 6443)
    client.templates.create("k8s", image_id="flatcar-1.34", labels=images.LABELS, master_lb_enabled=True, **NEEDED)
    client.clusters.create(name, template="k8s", node_count=0)
    before, old_ca = world.kubectl(), client.clusters.ca(name)
    before("create", "configmap", "kept")

    client.clusters.rotate_ca(name)
    assert client.clusters.ca(name) != old_ca
    # A master is largest while it trusts two sets of CAs, and must still have room for the cloud's private ones.
    made = [item for _, item in world.iaas.history if (item["cluster"], item["kind"]) == (name, "Server")]
    assert max(len(b64encode(item["user_data"].encode())) for item in made) < 65536 - 15_000
    assert before.run("get", "configmap", "kept").returncode == 1
    kubectl = world.kubectl()
    assert kubectl.get("configmap", "kept")

    client.clusters.update(name, node_count=2, set_labels={"auto_healing_enabled": "true"})
    nodes.power_off(f"{name}-worker-0")
    eventually(lambda: client.operations.list(name)[0].action == "heal", "the healing")
    client.clusters.wait(name)
    workers = [f"{name}-worker-{number}" for number in (1, 2)]
    assert (kubectl.ready_nodes()[1:], list(world.servers())[1:]) == (workers, ["worker-1", "worker-2"])
    world.delete()


@side_by_side("cloudy", boots=True)
def test_a_cluster_gets_the_cloud_controller_and_a_credential_that_can_be_rotated(world):
    client, name, cloud = world.client, world.name, world.openstack.cloud
    world.boot_servers(images.kubernetes, 6443)
    labels = {"container_infra_prefix": images.LABELS["container_infra_prefix"], "octavia_provider": "ovn"}
    client.templates.create("k8s", image_id="flatcar-1.34", labels=labels, volume_driver="cinder", **NEEDED)
    client.clusters.create(name, template="k8s", wait=False)
    address = eventually(lambda: world.cluster().api_address, "the API's address")
    request, key = certificates.new_request("tests", certificates.ADMIN_GROUP)
    (world.folder / "admin.pem").write_text(client.clusters.sign(name, request) + key)
    (tls := ssl.create_default_context(cadata=client.clusters.ca(name))).load_cert_chain(world.folder / "admin.pem")
    with cloud_controller.running(
        lambda: plain_http(base_url=address, verify=tls),
        lambda: {item["id"]: item["address"] for item in world.servers().values()},
    ):
        client.clusters.wait(name)
    kubectl = world.kubectl()
    ids = [item["spec"]["providerID"] for item in kubectl.get("nodes")["items"]]
    assert ids == [f"openstack:///{item['id']}" for item in world.servers().values()]
    assert [item["metadata"]["name"] for item in kubectl.get("storageclasses")["items"]] == [
        "block-default",
        "block-ssd",
    ]

    def pod_has_the_one_credential():
        (credential,) = world.openstack.credentials(world.caller)
        kubectl("rollout", "status", "daemonset/cloud", "--namespace=kube-system", f"--timeout={PATIENCE}s")
        assert credential["id"] in kubectl("logs", "daemonset/cloud", "--namespace=kube-system")
        return credential["id"]

    first = pod_has_the_one_credential()
    client.clusters.rotate_credential(name)
    assert pod_has_the_one_credential() != first
    conf = b64decode(kubectl.get("secret", "cloud-config", "--namespace=kube-system")["data"]["cloud.conf"]).decode()
    assert 'lb-provider = "ovn"' in conf
    refused(400, "must stay true", client.clusters.update, name, set_labels={"cloud_provider_enabled": "false"})

    description = f"Kubernetes external service a/b from cluster {world.cluster().uuid}"
    cloud.loadbalancers.append(ours := {"id": name, "description": description, "provisioning_status": "ACTIVE"})
    delete = client.clusters.delete(name, wait=False)
    eventually(lambda: ours["provisioning_status"] == "PENDING_DELETE", "its Service's load balancer to be deleted")
    assert world.iaas.of(name, "Net")
    cloud.loadbalancers.remove(ours)
    client.operations.wait(delete.id)
    world.openstack.assert_nothing_left(name, world.caller)
