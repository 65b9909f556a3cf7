"""A management cluster that is away, or is not one, is never taken for an empty one."""

import json

import pytest
import yaml

from moorage.client import ApiError, OperationFailedError
from moorage.drivers.cluster_api.management import Management
from moorage.model.errors import UnavailableError
from tests.capi.api_server import ORC_CRD, ApiServer
from tests.support import manifests
from tests.support.server import eventually

pytestmark = pytest.mark.parametrize("provider", ["v0.14"])


def doctor(site, *flags):
    result = site.server.cli("doctor", *flags, status=None, env={"COLUMNS": "500"})
    return result.returncode, " ".join(result.stdout.split())


def test_a_delete_waits_for_a_management_cluster_that_is_away_or_bare(site, etcd, managers):
    api, bare = site.controllers.server, ApiServer(etcd, "bare")
    template = site.template()
    cluster = site.create(template)
    api.stop()
    try:
        delete = site.clusters.delete(cluster.uuid, wait=False)
        site.says(cluster, "does not answer")
        with pytest.raises(ApiError, match="Cannot use the management cluster") as refusal:
            site.create(template, wait=False)
        assert refusal.value.status == 503

        point(api, bare.ready().kubeconfig("admin"))
        site.says(cluster, "lacks the CRDs of Cluster, MachineDeployment")
        status, report = doctor(site)
        assert (status, "clusterctl init" in report) == (1, True)
        assert (site.shown(cluster)["status"], len(site.credentials(cluster))) == ("DELETE_IN_PROGRESS", 1)
    finally:
        bare.stop()
        api.kubeconfig("moorage")
        api.start()
        api.ready()
    site.client.operations.wait(delete.id)
    assert site.credentials(cluster) == []

    # One that has the CRDs, and has never had this project.
    other = managers["v0.15"].server
    project = site.cloud.member("elsewhere")
    with site.server.client(project.token) as client:
        own = client.templates.create("own", image_id="ubuntu-1.34", flavor_id="2", master_flavor_id="2")
        stranger = client.clusters.create("demo", template=own.uuid)
        point(api, other.kubeconfig("moorage"))
        try:
            site.server.kill()
            site.server.start()
            with pytest.raises(OperationFailedError, match="not where this cluster was made"):
                client.clusters.delete(stranger.uuid)
        finally:
            api.kubeconfig("moorage")
            site.server.kill()
            site.server.start()
        client.clusters.delete(stranger.uuid)


def test_a_call_that_loses_its_connection_to_another_thread_can_be_tried_again(controllers, monkeypatch):
    management = Management(controllers.server.kubeconfig("moorage"))
    cache = management._connected()
    management.close()
    monkeypatch.setattr(management, "_connected", lambda: cache)
    with pytest.raises(UnavailableError, match="was lost"):
        management.ensure_namespace("unused")


def test_the_doctor_names_a_missing_right(site, controllers):
    path, rbac = "/apis/rbac.authorization.k8s.io/v1/clusterroles/moorage", controllers.server.http
    role = rbac.get(path).json()
    del role["metadata"]["resourceVersion"]
    rbac.put(path, json={**role, "rules": role["rules"][1:]}).raise_for_status()
    try:
        assert "may not get namespaces" in doctor(site)[1]
    finally:
        rbac.put(path, json=role).raise_for_status()


def test_the_doctor_names_a_missing_controller_and_what_the_cloud_lacks(site, controllers, monkeypatch):
    api, path = controllers.server, "/apis/apps/v1/namespaces/default/deployments"
    available = {"status": {"conditions": [{"type": "Available", "status": "True"}]}}
    merge = {"Content-Type": "application/merge-patch+json"}

    def deploy(name):
        item = manifests.controller("Deployment", name)
        api.create(path, item | {"metadata": {"name": name, "labels": {"cluster.x-k8s.io/provider": name}}})
        api.http.patch(f"{path}/{name}/status", json=available, headers=merge).raise_for_status()

    for name in ("cluster-api", "bootstrap-kubeadm", "control-plane-kubeadm"):
        deploy(name)
    status, report = doctor(site)
    assert (status, "No Deployment is available for infrastructure-openstack;" in report) == (1, True)
    deploy("infrastructure-openstack")
    status, report = doctor(site, "--cloud")
    assert status == 0, report
    for words in (
        "Clusters use amphora",
        "Its zones are not Nova's",
        "Ceph NFS",
        "flatcar-1.34",
        "The defaults have room",
    ):
        assert words in report

    for name, value in {"providers": None, "images": [], "quotas": {"cores": 4}}.items():
        monkeypatch.setattr(site.cloud, name, value)
    crds = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions"
    api.http.delete(f"{crds}/images.openstack.k-orc.cloud").raise_for_status()
    eventually(lambda: api.http.get("/apis/openstack.k-orc.cloud/v1alpha1").status_code == 404, "the CRD to go")
    status, report = doctor(site, "--cloud")
    api.create(crds, yaml.safe_load(ORC_CRD))
    assert status == 1
    for words in ("Resource Controller", "warning Octavia Missing", "problem images", "cores is 4 and should be 6"):
        assert words in report


def point(api, kubeconfig):
    """Makes the server's kubeconfig name another cluster."""
    document = json.loads(kubeconfig.read_text())
    document["clusters"][0]["cluster"]["certificate-authority"] = str(kubeconfig.with_name("client-ca-file"))
    api.kubeconfig("moorage").write_text(json.dumps(document))
