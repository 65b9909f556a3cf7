"""Clusters of Magnum's two drivers are imported, changed, upgraded and deleted, under the real controllers."""

from types import SimpleNamespace

import pytest

from tests.capi.site import Site
from tests.capi_real import image
from tests.capi_real.from_magnum import Magnums
from tests.capi_real.host import Host
from tests.capi_real.test_life import NEW, OLD, finish, servers, versions
from tests.support import host
from tests.support.kubectl import Kubectl, start_web
from tests.support.magnum_database import MagnumDatabase
from tests.support.server import PATIENCE, eventually

WRITTEN = ("Cluster", "KubeadmControlPlane", "MachineDeployment", "Machine", "OpenStackCluster")


@pytest.fixture(scope="module")
def site(tmp_path_factory, world):
    with Site(tmp_path_factory.mktemp("site"), *world) as site:
        yield site


@pytest.mark.timeout(2400)
@pytest.mark.parametrize("maker", ["topology", "helm"])
def test_no_machine_is_replaced_until_the_first_upgrade(site, tmp_path, maker):
    host.require_root()
    host.require_nodes()
    old, new = (
        site.template(
            image_id=site.cloud.add_image("node", os_distro="ubuntu", kube_version=version), labels=image.LABELS
        )
        for version in (OLD, NEW)
    )
    before = site.cloud.made()
    with Host(tmp_path / "demo", site.cloud):
        theirs = Magnums(site, old, maker)

        def has_come_up():
            machines = theirs.all("Machine")
            return len(machines) == 2 and all(item.get("status", {}).get("nodeRef") for item in machines)

        eventually(has_come_up, "Magnum's cluster", 3 * PATIENCE)
        first, generations = servers(site), [item["metadata"]["generation"] for item in theirs.all(*WRITTEN)]
        magnum = MagnumDatabase(tmp_path, site.caller.project_id, site.caller.user_id)
        labels = {**image.LABELS, "kube_tag": OLD}
        template = magnum.template(image_id=old.image_id, labels=labels)
        magnum.cluster(maker, template, theirs.name, uuid=theirs.uuid, labels=labels)
        magnum.group(theirs.uuid, "extra", node_count=0, labels=labels)
        magnum.take_over(site.server)

        eventually(lambda: site.clusters.get(maker).health_status == "HEALTHY", "its health")
        cluster = site.clusters.get(maker)
        kubectl = Kubectl(SimpleNamespace(cli=site.cli, log=site.server.log, prefix=[]), cluster.uuid)
        assert kubectl.ready_nodes() == sorted(node.name for node in site.clusters.nodes(maker)) == first
        assert [item["metadata"]["generation"] for item in theirs.all(*WRITTEN)] == generations
        kubectl("create", "secret", "generic", "cloud-config", "--namespace=kube-system")  # As Magnum's add-ons do.
        start_web(kubectl, "web", None)

        site.clusters.resize(maker, 1, nodegroup="extra", timeout=3 * PATIENCE)
        assert (len(servers(site)), set(first) < set(kubectl.ready_nodes())) == (3, True)
        site.groups.delete(maker, "extra", timeout=3 * PATIENCE)
        site.groups.create(maker, "ours", node_count=0, timeout=3 * PATIENCE)
        assert (servers(site), len(theirs.all("MachineDeployment"))) == (first, 2)

        site.clusters.upgrade(maker, new.uuid, force=True, wait=False)
        upgraded = finish(site, cluster)
        assert (upgraded.api_address, versions(SimpleNamespace(kubectl=kubectl))) == (cluster.api_address, [NEW] * 2)
        assert ("topology" in theirs.all("Cluster")[0]["spec"], set(first) & set(servers(site))) == (False, set())
        kubectl("rollout", "status", "deployment/web", f"--timeout={PATIENCE}s")
        assert "could not manage" in magnum.take_over(site.server, "--undo", "--cluster", maker).stdout

        assert site.clusters.delete(maker, timeout=3 * PATIENCE).reason == "The cluster is deleted"
    assert (site.cloud.made(), site.credentials(cluster)) == (before, [])
    eventually(lambda: not theirs.all(*WRITTEN, "Secret"), "its objects to go")
    assert magnum.sql("SELECT count(*) FROM x509keypair").fetchone() == (0,)
