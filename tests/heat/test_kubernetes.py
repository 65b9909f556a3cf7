"""Kubernetes all the way: each server boots its own user data, and the cluster runs pods and survives an upgrade."""

import re
from base64 import b64encode
from pathlib import Path

from cryptography import x509
from cryptography.hazmat.primitives import serialization

from tests.heat import images, units, validators
from tests.heat.iaas import files_of
from tests.heat.world import NEEDED, side_by_side
from tests.support.kubectl import fetch_script, start_web
from tests.support.server import eventually

# Every kind of quoting, and one of Heat's placeholders.
AWKWARD = "a\"; touch /owned; '$(touch /owned) `touch /owned` ${HOME} %n \\ @SIGNAL_TOKEN@"


def holds_a_signing_key(server):

    texts = [text.encode() for text in files_of(server["user_data"]).values()]
    certificates = [item for text in texts if b"BEGIN CERT" in text for item in x509.load_pem_x509_certificates(text)]
    signers = [
        item.public_key()
        for item in certificates
        if item.extensions.get_extension_for_class(x509.BasicConstraints).value.ca
    ]
    keys = [serialization.load_pem_private_key(text, None).public_key() for text in texts if b"PRIVATE KEY" in text]
    leaves = [item.public_key() for item in certificates if item.public_key() not in signers]
    return any(key not in leaves for key in keys)


def versions(kubectl):
    return {
        item["metadata"]["name"]: item["status"]["nodeInfo"]["kubeletVersion"] for item in kubectl.get("nodes")["items"]
    }


@side_by_side("fedora", boots=True)
def test_a_cluster_with_no_load_balancer_survives_an_upgrade(world):
    client, name = world.client, world.name
    world.boot_servers(images.kubernetes, 6443)
    for minor in ("1.33", "1.34"):
        client.templates.create(minor, image_id=f"fedora-coreos-{minor}", labels=images.LABELS, **NEEDED)
    address = client.clusters.create(name, template="1.33").api_address
    assert [
        (validators.complaints(item["user_data"]), holds_a_signing_key(item)) for item in world.servers().values()
    ] == [("", True), ("", False)]
    # Nova takes no more.
    assert max(len(b64encode(item["user_data"].encode())) for item in world.servers().values()) < 65536
    kubectl = world.kubectl()
    start_web(kubectl, "web", None)

    upgrade = client.clusters.upgrade(name, "1.34")
    assert versions(kubectl) == {"fedora-master-1": "v1.34.3", "fedora-worker-1": "v1.34.3"}
    assert (world.cluster().api_address, world.cluster().coe_version) == (address, "v1.34.3")
    assert "hello from web" in kubectl.output_of("after", fetch_script("http://web"))
    (snapshot,) = re.findall(r"/\S+\.db", " ".join(event.message for event in client.operations.get(upgrade.id).events))
    assert b"/registry/deployments/default/web" in Path(snapshot).read_bytes()

    client.clusters.resize(name, 0)
    assert list(versions(kubectl)) == ["fedora-master-1"]
    world.delete()
    assert not Path(snapshot).exists()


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
