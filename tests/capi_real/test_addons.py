"""Each default add-on's real chart, rendered with our values, and given to a real API server. No pod runs."""

import json
import subprocess

import pytest
import yaml

from moorage.drivers.heat import provider
from moorage.drivers.openstack import addons
from tests.capi.api_server import ApiServer
from tests.support import host
from tests.support.blueprints import default_addons
from tests.support.records import a_target, a_template

MIRROR = "mirror.test/k8s"
SOURCES = {
    item["metadata"]["name"]: item["data"]["source"]["chart"]
    for item in addons.read(addons.DEFAULT_MANIFEST)
    if "source" in item["data"]
}


@pytest.fixture(scope="module")
def server(etcd):
    flags = {"allow-privileged": "true", "disable-admission-plugins": "ServiceAccount"}
    return ApiServer(etcd, "workload", flags=flags).ready()


def images(item):
    if isinstance(item, dict) and item.get("kind") != "CustomResourceDefinition":
        yield from [item["image"]] if isinstance(item.get("image"), str) else ()
        item = list(item.values())
    for part in item if isinstance(item, list) else ():
        yield from images(part)


@pytest.mark.parametrize("name", SOURCES)
def test_it_is_accepted_and_takes_every_image_from_the_mirror(server, charts, tmp_path, name):
    labels = dict.fromkeys(("manila_csi_enabled", "metrics_server_enabled", "monitoring_enabled"), "true")
    labels |= {"ingress_controller": name.removeprefix("ingress-"), "container_infra_prefix": f"{MIRROR}/"}
    plug_in = name if name in ("calico", "cilium") else "flannel"
    manifest = default_addons(a_target(a_template(labels=labels, network_driver=plug_in, coe_version="v1.34.3")))
    (chart,) = [item for item in manifest.charts if item.recipe.name == name]
    (tmp_path / "values.json").write_text(json.dumps(chart.values))

    def helm(*words):
        command = [host.program("helm"), *words, chart.release.name, charts / SOURCES[name], "--values=values.json"]
        command += [f"--namespace={chart.release.namespace}", f"--kubeconfig={server.kubeconfig('admin')}"]
        result = subprocess.run(command, cwd=tmp_path, env={"HOME": str(tmp_path)}, capture_output=True, text=True)
        assert result.returncode == 0, result.stderr
        return result.stdout

    found = set(images(list(yaml.load_all(helm("template", "--kube-version=1.34.3"), yaml.BaseLoader))))
    assert found
    assert [image for image in found if image.partition("@")[0].rpartition("/")[0] != MIRROR] == []
    server.http.post("/api/v1/namespaces", json={"metadata": {"name": chart.release.namespace}})
    # Hooks are Jobs, which nothing here would run; nor would anything answer the webhooks of a chart that stayed.
    assert "STATUS: deployed" in helm("install", "--no-hooks")
    for kind in ("validating", "mutating"):
        server.http.delete(f"/apis/admissionregistration.k8s.io/v1/{kind}webhookconfigurations").raise_for_status()


def test_on_heat_the_cloud_controller_runs_on_masters_that_moorage_has_yet_to_label(charts, tmp_path):
    manifest = default_addons(a_target(a_template(coe_version="v1.34.3")), more=provider.VALUES)
    (chart,) = [item for item in manifest.charts if item.recipe.name == "cloud-controller"]
    (tmp_path / "values.json").write_text(json.dumps(chart.values))
    command = [host.program("helm"), "template", charts / SOURCES["cloud-controller"], "--values=values.json"]
    rendered = yaml.safe_load_all(subprocess.check_output(command, cwd=tmp_path, env={"HOME": str(tmp_path)}))
    (daemons,) = [item for item in rendered if item and item["kind"] == "DaemonSet"]
    assert daemons["spec"]["template"]["spec"]["nodeSelector"] == {"magnum.openstack.org/role": "master"}
