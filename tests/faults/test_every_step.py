"""The worker is killed around the steps of each kind of operation, while another replica serves the API."""

import subprocess
import sys
from collections import Counter
from contextlib import contextmanager

import pytest

from tests.support import fake_driver, host
from tests.support.kubectl import Kubectl
from tests.support.server import PATIENCE, eventually

pytestmark = pytest.mark.timeout(1200)


@contextmanager
def dying(worker, share):
    """Yields what reads the moments so far, and whether each killed."""
    ledger = worker.log.with_name("ledger")
    with worker.log.open("a") as log:
        command = [sys.executable, "-m", "tests.faults.phoenix", ledger, "7", str(share)]
        phoenix = subprocess.Popen(command, env=worker.env, stdout=log, stderr=log)
    try:
        eventually(worker.home.running_server, "the worker")
        yield lambda: [line.split("\t") for line in ledger.read_text().splitlines()]
    finally:
        eventually(lambda: phoenix.terminate() or phoenix.poll() is not None, "the worker to end")
        phoenix.wait(PATIENCE)


@pytest.mark.main_path
def test_every_step_on_the_stand_in_driver(site, postgres):
    api = site("api").start("--role", "api")
    with dying(site("worker", lease_seconds=60), share=1) as moments, api.client() as client:
        for image in ("ok-1.33", "ok-1.34"):
            client.templates.create(image, image_id=image)
        cluster = client.clusters.create("c", template="ok-1.33")
        client.clusters.resize("c", 2)
        client.clusters.resize("c", 1, nodes_to_remove=["default-worker.0"])
        client.clusters.upgrade("c", "ok-1.34")
        before = client.clusters.ca("c")
        client.clusters.rotate_ca("c")
        # The numbers count the machines ever made: one for the upgrade, and three or two for the rotation.
        assert fake_driver.machines(api, cluster) == ["default-master.4", "default-worker.4"]
        assert (client.clusters.get("c").coe_version, before in client.clusters.ca("c")) == ("v1.34.3", False)
        client.clusters.delete("c")

        assert {fate for _, fate in moments()} == {"killed"}
        deaths = Counter(tuple(moment.split("|")[:2]) for moment, _ in moments())
    for action, steps in {"create": 3, "resize": 2, "upgrade": 6, "rotate-ca": 16, "delete": 4}.items():
        assert min(deaths[action, "before"], deaths[action, "after"]) >= steps
    assert [path.name for path in site.cloud.rglob("*")] == ["credentials"]
    for table in ("clusters", "nodegroups", "cluster_keys", "cluster_credentials"):
        assert postgres.execute(site.url, f"SELECT * FROM {table}") == []


def test_sampled_steps_on_a_real_cluster_which_stays_on_its_host(site):
    host.require_nodes()
    local = {"enabled_drivers": "local", "lease_seconds": 60}
    worker, before = site("worker", **local), host.shared_state()
    with worker, dying(worker, share=0.2) as moments:
        api = site("api", **local).start("--role", "api")
        client = api.client()
        cluster = client.clusters.create("ark", template="k8s-1.33", wait=False)
        bystander = site("bystander", **local).start("--role", "worker")
        client.clusters.wait("ark")
        cgroup = host.cgroup_of(worker, cluster)
        Kubectl(api, "ark")("create", "configmap", "cargo")
        client.clusters.resize("ark", 1, nodes_to_remove=["ark-worker-0"])
        client.clusters.upgrade("ark", "k8s-1.34")
        client.clusters.rotate_ca("ark")
        kubectl = Kubectl(api, "ark")
        assert [node["metadata"]["name"] for node in kubectl.get("nodes")["items"]] == ["ark-master-4", "ark-worker-4"]
        assert "cargo" in kubectl("get", "configmaps")
        client.clusters.delete("ark")
        client.close()
        assert {moment.split("|")[0] for moment, fate in moments() if fate == "killed"} >= {"upgrade", "rotate-ca"}
        assert not list(worker.home.driver_folder("local").iterdir())
    assert not bystander.home.driver_folder("local").exists()
    assert not any(path.exists() for path in cgroup.folders.values())
    assert host.shared_state() == before
