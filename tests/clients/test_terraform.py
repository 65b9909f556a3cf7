"""OpenTofu with the OpenStack provider. The provider sleeps a minute before it first polls."""

import json
import subprocess
import sys

import pytest

from tests.support import host, tools

_INSTALL = """
import asyncio, os, sys, rattler
specs = ["opentofu=1.11.5", "terraform-provider-openstack=1.31.0"]
async def install():
    records = await rattler.solve([sys.argv[1]], specs, virtual_packages=rattler.VirtualPackage.detect())
    wanted = [record for record in records if record.name.normalized in [spec.split("=")[0] for spec in specs]]
    await rattler.install(wanted, sys.argv[2], show_progress=False)
asyncio.run(install())
os._exit(0)  # A normal exit races with rattler's threads.
"""
MAIN = """
terraform {
  required_providers {
    openstack = { source = "registry.terraform.io/hashicorp/openstack" }
  }
}
variable "nodes" { default = 1 }
variable "team" { default = "red" }

provider "openstack" { cloud = "moorage" }

resource "openstack_containerinfra_clustertemplate_v1" "used" {
  name   = "used"
  coe    = "kubernetes"
  image  = "k8s-1.34"
  flavor = "m1.small"
  labels = { a = "1" }
}
resource "openstack_containerinfra_clustertemplate_v1" "spare" {
  name              = "spare"
  coe               = "kubernetes"
  image             = "k8s-1.34"
  master_lb_enabled = var.nodes > 1
  labels            = { team = var.team, zones = "a,b" }
}
resource "openstack_containerinfra_cluster_v1" "cluster" {
  name                = "tofu"
  cluster_template_id = openstack_containerinfra_clustertemplate_v1.used.id
  node_count          = var.nodes
}
output "kubeconfig" {
  value     = openstack_containerinfra_cluster_v1.cluster.kubeconfig["raw_config"]
  sensitive = true
}
"""


@pytest.fixture
def tofu(cloud, tmp_path):
    prefix = tools.FOLDER / "opentofu"
    if not (prefix / "bin/tofu").exists():
        subprocess.run([sys.executable, "-c", _INSTALL, host.binaries().conda_channel, prefix], check=True)
    (tmp_path / "main.tf").write_text(MAIN)

    def run(*arguments):
        return tools.run(prefix / "bin/tofu", *arguments, "-no-color", env=cloud, cwd=tmp_path).stdout

    run("init", f"-plugin-dir={prefix}/plugins")
    return run


@pytest.mark.timeout(900)
def test_apply_plan_change_destroy(client, tofu, cloud, tmp_path):
    tofu("apply", "-auto-approve")
    assert "No changes" in tofu("plan", "-detailed-exitcode")

    change = ("-var=nodes=2", "-var=team=blue")
    assert "0 added, 2 changed, 0 destroyed" in tofu("apply", "-auto-approve", *change)
    assert "No changes" in tofu("plan", "-detailed-exitcode", *change)
    assert client.templates.get("spare").labels == {"team": "blue", "zones": "a,b"}
    (tmp_path / "config").write_text(json.loads(tofu("output", "-json"))["kubeconfig"]["value"])
    nodes = tools.run(host.program("kubectl"), f"--kubeconfig={tmp_path}/config", "get", "nodes", env=cloud).stdout
    assert nodes.count(" Ready ") == 3

    tofu("destroy", "-auto-approve", *change)
    assert client.clusters.list() == []
    assert [template.name for template in client.templates.list() if template.coe == "kubernetes"] == [
        "k8s-1.33",
        "k8s-1.34",
    ]
