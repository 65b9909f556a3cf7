"""Clusters that release 191dd51 itself has made, under today's code."""

import pytest

from moorage.client import ApiError
from tests.capi.site import Site
from tests.compat.release import Release

# That release stored them, and gave them no effect.
LABELS = {"kubelet_options": "--max-pods=50", "server_group_policies": "affinity", "keystone_auth_enabled": "true"}


@pytest.mark.parametrize("provider", ["v0.15"])
def test_they_keep_their_machines_until_their_own_upgrade(tmp_path, cloud, caller, controllers):
    site = Site(tmp_path, cloud, caller, controllers, reach_clusters=False)
    today, site.server.program = site.server.program, Release().program
    own_path = site.server.env.pop("PYTHONPATH")
    with site:
        cluster = site.create(site.template(labels=LABELS))
        unbalanced = site.create(site.template(master_lb_enabled=False))
        before = [site.clusters.nodes(item.uuid) for item in (cluster, unbalanced)]
        assert "before" in site.one(unbalanced, "KubeadmControlPlane")["spec"]["rollout"]
        site.server.stop()
        site.server.program, site.server.env["PYTHONPATH"] = today, own_path
        site.server.start()

        for item in (cluster, unbalanced):
            for group in ("default-master", "default-worker"):
                site.clusters.resize(item.uuid, 1, nodegroup=group)
        assert [site.clusters.nodes(item.uuid) for item in (cluster, unbalanced)] == before
        assert (site.server_groups(cluster), site.objects(cluster, "MachineHealthCheck")) == ({}, [])
        assert "before" not in site.one(unbalanced, "KubeadmControlPlane")["spec"]["rollout"]
        newer = site.template("1.34", labels=LABELS)
        with pytest.raises(ApiError, match="would lose its address"):
            site.clusters.upgrade(unbalanced.uuid, newer.uuid)

        site.clusters.upgrade(cluster.uuid, newer.uuid)
        assert list(site.server_groups(cluster).values()) == ["affinity"] * 2
        assert "max-pods" in str(site.one(cluster, "KubeadmControlPlane")["spec"]["kubeadmConfigSpec"])
        for item in (cluster, unbalanced):
            site.clusters.delete(item.uuid)
