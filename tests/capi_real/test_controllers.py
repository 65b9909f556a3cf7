"""The driver against the real controllers, as far as a cluster gets when none of its servers boots."""

import base64
import json
import re
import subprocess

import pytest
import yaml

from moorage.binaries.makers import ETCD_VERSION
from moorage.client import OperationFailedError
from tests.capi.test_objects import FIELDS, LABELS
from tests.capi_real import image
from tests.capi_real.conftest import delete
from tests.support.server import PATIENCE


def first_server(site, cluster):
    site.says(cluster, "the kubelet to join")
    (server,) = [item for item in site.cloud.servers if cluster.uuid[-12:] in item["name"]]
    return server


def test_every_label_passes_the_webhooks_and_reaches_the_cloud(site, tmp_path):
    cloud, before = site.cloud, site.cloud.made()
    labels = LABELS | {"auto_scaling_enabled": "true", "max_node_count": "3"}
    template = site.template(labels=labels, **FIELDS)
    cluster = site.create(template, wait=False)
    server = first_server(site, cluster)

    (apart,) = [item["id"] for item in cloud.server_groups if "master" in item["name"]]
    assert (server["hints"]["group"], server["availability_zone"]) == (apart, "east")
    volumes = {item["name"].rpartition("-")[2]: (item["size"], item["status"]) for item in cloud.volumes}
    assert volumes == {"root": (30, "in-use"), "containerd": (50, "in-use"), "etcd": (5, "in-use")}
    own, extra = server["addresses"]
    conf = base64.b64decode(site.one(cluster, "Secret", "-cloud")["data"]["cloud.conf"]).decode()
    assert (f'internal-network-name = "{own}"' in conf, extra) == (True, "storage")
    (listener,) = cloud.listeners
    assert (listener["protocol_port"], "192.0.2.0/24" in listener["allowed_cidrs"]) == (7443, True)
    assert [member["address"] for member in cloud.members] == [server["addresses"][own][0]["addr"]]

    user_data = base64.b64decode(server["user_data"]).decode()
    assert len(server["user_data"]) < 65536
    files = {item["path"]: item["content"] for item in yaml.safe_load(user_data)["write_files"]}
    assert files["/etc/kubernetes/pki/ca.crt"] == site.clusters.ca(cluster.uuid)
    for words in ("authorization-config", "audit-log-path", "memory.available<200Mi"):
        assert words in files["/run/kubeadm/kubeadm.yaml"]
    config = re.sub(r"\{\{ \w+ \}\}", "from-cloud-init", files["/run/kubeadm/kubeadm.yaml"])
    (path := tmp_path / "kubeadm.yaml").write_text(config)
    verdict = subprocess.run(
        [image.programs("1.34")["kubeadm"].path, "config", "validate", f"--config={path}"], capture_output=True
    )
    assert verdict.returncode == 0, verdict.stderr
    skipped = site.one(cluster, "MachineSet")["metadata"]["annotations"]
    assert "KubeadmVersionSkew" in skipped["machineset.cluster.x-k8s.io/skip-preflight-checks"]
    delete(site, cluster, before)


def test_flatcar_gets_ignition_on_a_network_that_exists(site):
    before = site.cloud.made()
    fields = {"fixed_subnet": "private-subnet", "master_lb_enabled": False}
    template = site.template(system="flatcar", labels={"keystone_auth_enabled": "true"}, **fields)
    cluster = site.create(template, wait=False)
    server = first_server(site, cluster)
    assert list(server["addresses"]) == ["private"]
    files = json.loads(base64.b64decode(server["user_data"]))["storage"]["files"]
    assert "/etc/kubeadm.yml" in [item["path"] for item in files]
    delete(site, cluster, before)


@pytest.mark.parametrize(("kind", "words"), [("servers", "instances"), ("routers", "resources: routers")])
def test_a_quota_fails_the_create_in_the_cloud_s_words(site, monkeypatch, kind, words):
    before = site.cloud.made()
    monkeypatch.setitem(site.cloud.limits, kind, 0)
    cluster = site.create(wait=False)
    with pytest.raises(OperationFailedError, match=f"Quota exceeded for {words}"):
        site.clusters.wait(cluster.uuid, timeout=PATIENCE)
    delete(site, cluster, before)


def test_heat_s_nodes_fetch_the_etcd_that_kubeadm_names():
    command = [image.programs("1.34")["kubeadm"].path, "config", "images", "list", "--kubernetes-version=v1.33.4"]
    assert f"/etcd:{ETCD_VERSION[1:]}-" in subprocess.check_output(command, text=True)
