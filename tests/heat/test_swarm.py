"""Real dockerd, booted from each server's own user data."""

import json

import pytest

from moorage.nodes.kubernetes.containerd import PAUSE
from moorage.pki import certificates
from tests.heat import images, validators
from tests.heat.world import NEEDED, side_by_side
from tests.support import host, tools
from tests.support.server import eventually


@pytest.mark.main_path
@side_by_side("swarm", boots=True)
def test_a_service_outlives_its_worker_and_its_manager(world):
    client, name = world.client, world.name
    world.boot_servers(images.docker, 2376)
    world.openstack.cloud.add_image("atomic", os_distro="fedora-atomic")
    client.templates.create("first", coe="swarm", image_id="atomic", **NEEDED)
    cluster = client.clusters.create(name, template="first", discovery_url="token://kept")
    assert (cluster.api_address[:6], cluster.raw["discovery_url"]) == ("tcp://", "token://kept")
    assert [validators.complaints(item["user_data"]) for item in world.servers().values()] == ["", ""]

    request, key = certificates.new_request("tests", "tests")
    for file, text in (("ca", client.clusters.ca(name)), ("cert", client.clusters.sign(name, request)), ("key", key)):
        (world.folder / f"{file}.pem").write_text(text)
    env = tools.variables(
        world.folder, DOCKER_HOST=cluster.api_address, DOCKER_TLS_VERIFY=1, DOCKER_CERT_PATH=world.folder
    )

    def docker(*arguments):
        return tools.run(host.program("docker"), *arguments, env=env, timeout=120).stdout

    def running_on(*nodes):
        def check():
            tasks = map(json.loads, docker("service", "ps", "--format={{json .}}", "idle").splitlines())
            return sorted(task["Node"] for task in tasks if task["CurrentState"].startswith("Running")) == list(nodes)

        eventually(check, f"tasks to run on {nodes}")

    options = ("--name=idle", "--detach", "--replicas=2", "--no-resolve-image", "--stop-grace-period=0s")
    docker("service", "create", *options, images.local_name(PAUSE))
    running_on("swarm-master-0", "swarm-worker-0")
    client.clusters.resize(name, 0)
    running_on("swarm-master-0", "swarm-master-0")
    # It also serves Kubernetes, whose version is not Docker's.
    world.openstack.cloud.add_image("successor", os_distro="fedora-coreos", kube_version="v1.34.3")
    client.templates.create("next", coe="swarm", image_id="successor", **NEEDED)
    client.clusters.upgrade(name, "next")
    running_on("swarm-master-1", "swarm-master-1")
    assert docker("node", "ls", "--format={{.Hostname}}").split() == ["swarm-master-1"]
    world.delete()
