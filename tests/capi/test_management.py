"""A management cluster that is away, or is not one, is never taken for an empty one."""

import json

import pytest

from moorage.client import ApiError, OperationFailedError
from tests.capi.api_server import ApiServer

pytestmark = pytest.mark.parametrize("provider", ["v0.14"])


def doctor(site, **settings):
    env = {f"MOORAGE_CLUSTER_API_{name.upper()}": str(value) for name, value in settings.items()}
    result = site.server.cli("doctor", status=None, env=env | {"COLUMNS": "500"})
    return result.returncode, " ".join(result.stdout.split())


def test_a_delete_waits_for_a_management_cluster_that_is_away_or_bare(site, etcd, managers):
    api, bare = site.controllers.server, ApiServer(etcd, "bare")
    template = site.template()
    cluster = site.create(template)
    assert doctor(site)[0] == 0
    api.stop()
    try:
        delete = site.clusters.delete(cluster.uuid, wait=False)
        site.says(cluster, "does not answer")
        with pytest.raises(ApiError, match="Cannot use the management cluster") as refusal:
            site.create(template)
        assert refusal.value.status == 503
        assert doctor(site)[0] == 1

        point(api, bare.ready().kubeconfig("admin"))
        site.says(cluster, "lacks the CRDs of Cluster, MachineDeployment")
        assert "clusterctl init" in doctor(site)[1]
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


def point(api, kubeconfig):
    """Makes the server's kubeconfig name another cluster."""
    document = json.loads(kubeconfig.read_text())
    document["clusters"][0]["cluster"]["certificate-authority"] = str(kubeconfig.with_name("client-ca-file"))
    api.kubeconfig("moorage").write_text(json.dumps(document))
