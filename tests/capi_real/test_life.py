"""One cluster under the real controllers, whose servers boot with the real kubeadm. The tests run in order."""

import base64
import json
from types import SimpleNamespace

import pytest

from moorage.binaries.catalog import KUBERNETES_VERSIONS
from moorage.client import OperationFailedError
from tests.capi.site import Site
from tests.capi_real import image
from tests.capi_real.conftest import delete
from tests.capi_real.host import Host
from tests.support import host, manifests
from tests.support.kubectl import Kubectl, start_web
from tests.support.server import PATIENCE, eventually

OLD, NEW = (f"v{version}" for version in KUBERNETES_VERSIONS.values())


@pytest.fixture(scope="module")
def site(tmp_path_factory, world):
    folder = tmp_path_factory.mktemp("site")
    secret = [{"name": "config", "secret": {"secretName": "cloud-config"}}]
    pod = manifests.pod_spec(volumes=secret, tolerations=[{"operator": "Exists"}])
    reader = manifests.controller("DaemonSet", "cloud", pod)
    chart = manifests.chart("cloud-controller", manifests.write_chart(folder / "raw"), reader, namespace="kube-system")
    (folder / "addons.yaml").write_text(manifests.text(chart))
    with Site(folder, *world, addons=folder / "addons.yaml") as site:
        yield site


@pytest.fixture(scope="module")
def it(site, tmp_path_factory):
    host.require_root()
    host.require_nodes()
    templates, before = {}, site.cloud.made()
    for version in (OLD, NEW):
        own = site.cloud.add_image("node", os_distro="ubuntu", kube_version=version)
        templates[version] = site.template(image_id=own, labels=image.LABELS)
    with Host(tmp_path_factory.mktemp("nodes") / "demo", site.cloud) as nodes:
        cluster = finish(site, site.create(templates[OLD], wait=False))
        kubectl = Kubectl(SimpleNamespace(cli=site.cli, log=site.server.log, prefix=[]), cluster.uuid)
        yield SimpleNamespace(cluster=cluster, id=cluster.uuid, templates=templates, kubectl=kubectl, before=before)
        print(nodes.logs())


def finish(site, cluster):
    site.clusters.wait(cluster.uuid, timeout=3 * PATIENCE)
    return site.clusters.get(cluster.uuid)


def workers(it):
    return [name for name in it.kubectl.ready_nodes() if "worker" in name]


def servers(site):
    return sorted(item["name"] for item in site.cloud.servers)


def versions(it):
    return [item["status"]["nodeInfo"]["kubeletVersion"] for item in it.kubectl.get("nodes")["items"]]


def test_a_create_gives_nodes_that_run_pods(site, it):
    assert (it.cluster.health_status, it.cluster.coe_version, versions(it)) == ("HEALTHY", OLD, [OLD] * 2)
    assert it.kubectl.ready_nodes() == servers(site)
    start_web(it.kubectl, "web", None)


def test_a_failed_server_is_named_and_asking_again_replaces_it(site, it):
    site.cloud.broken_images.add(it.templates[OLD].image_id)
    site.clusters.resize(it.id, 2, wait=False)
    with pytest.raises(OperationFailedError, match="No valid host"):
        finish(site, it.cluster)
    site.cloud.broken_images.clear()
    site.clusters.resize(it.id, 2, wait=False)
    finish(site, it.cluster)
    assert (len(workers(it)), it.kubectl.ready_nodes()) == (2, servers(site))


def test_a_resize_drains_and_removes_the_chosen_node(site, it):
    (pod,) = it.kubectl.get("pods", "--selector=app=web")["items"]
    (other,) = set(workers(it)) - {pod["spec"]["nodeName"]}
    site.clusters.resize(it.id, 1, nodes_to_remove=[pod["spec"]["nodeName"]], wait=False)
    finish(site, it.cluster)
    assert (workers(it), it.kubectl.ready_nodes()) == ([other], servers(site))
    it.kubectl("rollout", "status", "deployment/web", f"--timeout={PATIENCE}s")


def test_a_new_credential_reaches_the_provider_and_the_cluster(site, it):
    (old,) = site.credentials(it.cluster)
    site.clusters.rotate_credential(it.id)
    (new,) = site.credentials(it.cluster)
    config = it.kubectl.get("secret", "cloud-config", "--namespace=kube-system")["data"]["cloud.conf"]
    assert old["id"] != new["id"] in base64.b64decode(config).decode()
    it.kubectl("rollout", "status", "daemonset/cloud", "--namespace=kube-system", f"--timeout={PATIENCE}s")
    assert new["id"] in json.dumps(it.kubectl.get("pods", "--namespace=kube-system"))
    site.cloud.tokens.clear()


def test_a_server_that_vanishes_is_replaced(site, it):
    (lost,) = [item for item in site.cloud.servers if "worker" in item["name"]]
    site.cloud.call("DELETE", "compute", ["servers", lost["id"]], {}, None)
    eventually(lambda: set(workers(it)) - {lost["name"]}, "its successor")
    eventually(lambda: list(site.nodes(it.cluster)) == workers(it), "Moorage to notice")
    eventually(lambda: site.shown(it.cluster)["health_status"] == "HEALTHY", "the cluster to be healthy")
    assert site.cloud.tokens
    for token in site.cloud.tokens:  # None is from the credential that was rotated away.
        site.cloud.keystone.http.get("auth/tokens", headers={"X-Subject-Token": token}).raise_for_status()


def test_an_upgrade_can_be_paused_and_keeps_the_address_and_the_objects(site, it):
    (worker,) = workers(it)
    upgrade = site.clusters.upgrade(it.id, it.templates[NEW].uuid, wait=False)
    eventually(lambda: len(servers(site)) == 3, "the second master's server")
    site.client.operations.pause(upgrade.id)
    plane = lambda: site.one(it.cluster, "KubeadmControlPlane")["status"]["conditions"]  # noqa: E731
    eventually(lambda: {"type": "Paused", "status": "True"}.items() <= _named(plane(), "Paused").items(), "the pause")
    eventually(lambda: len(it.kubectl.ready_nodes()) == 3, "the master in hand to join")
    assert (sorted(versions(it)), workers(it)) == ([OLD, OLD, NEW], [worker])

    site.client.operations.resume(upgrade.id)
    cluster = finish(site, it.cluster)
    assert (cluster.api_address, cluster.coe_version, versions(it)) == (it.cluster.api_address, NEW, [NEW] * 2)
    assert (it.kubectl.ready_nodes(), len(site.cloud.members)) == (servers(site), 1)
    it.kubectl("rollout", "status", "deployment/web", f"--timeout={PATIENCE}s")


def test_a_delete_leaves_nothing(site, it):
    delete(site, it.cluster, it.before)


def _named(conditions, kind):
    return next((item for item in conditions if item["type"] == kind), {})
