"""With a real API server for the new cluster, which trusts only the authority that Cluster API was handed."""

import base64
import json
import subprocess
from functools import partial

import pytest

from tests.capi.site import Site
from tests.capi.workload import Workload
from tests.support import host, manifests


@pytest.mark.parametrize("provider", ["v0.15"])
def test_add_ons_kubeconfig_labels_rotation_and_upgrade(tmp_path, cloud, caller, controllers, etcd, monkeypatch):
    monkeypatch.setattr(controllers, "workload_for", partial(Workload, etcd))
    plug_in = "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: network}\ndata: {range: {{ .Values.podCidr }}}\n"
    manifests.write_chart(tmp_path / "flannel", templates={"templates/network.yaml": plug_in})
    pod = manifests.pod_spec(volumes=[{"name": "config", "secret": {"secretName": "cloud-config"}}])
    charts = (
        manifests.chart("flannel", tmp_path / "flannel", namespace="kube-system"),
        manifests.chart("calico", tmp_path / "never-fetched"),
        manifests.chart(
            "cloud-controller",
            manifests.write_chart(tmp_path / "raw"),
            manifests.controller("DaemonSet", "cloud", pod),
            namespace="kube-system",
            wait={"resources": []},
        ),
    )
    (tmp_path / "addons.yaml").write_text(manifests.text(*charts))

    with Site(tmp_path, cloud, caller, controllers, addons=tmp_path / "addons.yaml") as site:
        cluster = site.create(
            labels={"flannel_network_cidr": "172.16.0.0/16", "manila_csi_enabled": "true"}, node_count=2
        )
        assert cluster.health_status == "HEALTHY"
        (tmp_path / "kubeconfig").write_text(site.clusters.kubeconfig(cluster.uuid))

        def get(*words):
            command = [host.program("kubectl"), "--kubeconfig=kubeconfig", "-n", "kube-system", "get", *words, "-ojson"]
            return json.loads(subprocess.check_output(command, cwd=tmp_path, env={"HOME": str(tmp_path)}))

        def credential():
            (made,) = site.credentials(cluster)
            assert made["id"] in base64.b64decode(get("secret", "cloud-config")["data"]["cloud.conf"]).decode()
            return made["id"]

        assert get("configmap", "network")["data"] == {"range": "172.16.0.0/16"}
        classes = {item["metadata"]["name"]: item["parameters"]["type"] for item in get("storageclasses")["items"]}
        assert classes == {"block-default": "__DEFAULT__", "block-ssd": "ssd", "share-ceph-nfs": "Ceph NFS"}
        first = credential()
        site.clusters.rotate_credential(cluster.uuid)
        restarted = get("daemonset", "cloud")["spec"]["template"]["metadata"]["annotations"]
        assert first != credential() == restarted["moorage/credential"]

        nodes = site.nodes(cluster)
        site.groups.update(cluster.uuid, "default-worker", node_labels={"tier": "web"})
        assert [item["metadata"]["name"] for item in get("nodes", "-l", "tier=web")["items"]] == list(nodes)

        site.clusters.upgrade(cluster.uuid, site.template("1.34").uuid)
        assert [item["status"]["nodeInfo"]["kubeletVersion"] for item in get("nodes")["items"]] == ["v1.34.3"] * 3
        assert len(get("nodes", "-l", "tier=web")["items"]) == 2
        assert len(get("secrets", "-l", "name=t-cloud-controller")["items"]) == 2  # Its image follows Kubernetes.
        site.clusters.delete(cluster.uuid)
    controllers.workloads.popitem()[1].server.stop()
