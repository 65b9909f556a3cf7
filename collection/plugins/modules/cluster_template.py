from __future__ import annotations

from ..module_utils.api import Record
from ..module_utils.task import Task, differing, labels, old_values, run

DOCUMENTATION = """
module: cluster_template
short_description: Create, change or delete a cluster template
description:
  - Takes the options of openstack.cloud.coe_cluster_template. An option that is left out is left as it is.
  - A template is changed in place. While clusters use it, the server allows only its tags and visibility to change.
extends_documentation_fragment: moorage.cloud.connection
options:
  name:
    description: The template's name or UUID.
    type: str
    required: true
  labels:
    description: A map, or the text C(k:v,k:v).
    type: raw
  coe:
    description: The orchestrator. Required when the state is present.
    type: str
  image_id:
    description: The nodes' image. Required when the state is present.
    type: str
  driver:
    description: The driver, instead of the first that fits.
    type: str
  server_type:
    description: C(vm) or C(bm).
    type: str
  flavor_id:
    description: The workers' flavor.
    type: str
  master_flavor_id:
    description: The masters' flavor.
    type: str
  keypair_id:
    description: The SSH keypair.
    type: str
  external_network_id:
    description: The network that leads out.
    type: str
  fixed_network:
    description: The nodes' network.
    type: str
  fixed_subnet:
    description: The nodes' subnet.
    type: str
  network_driver:
    description: The pods' network plug-in.
    type: str
  volume_driver:
    description: The volume plug-in.
    type: str
  dns_nameserver:
    description: Name servers, with commas between.
    type: str
  docker_storage_driver:
    description: The container runtime's storage driver.
    type: str
  http_proxy:
    description: The proxy for HTTP.
    type: str
  https_proxy:
    description: The proxy for HTTPS.
    type: str
  no_proxy:
    description: Hosts to reach without a proxy.
    type: str
  insecure_registry:
    description: A registry without trusted TLS.
    type: str
  tags:
    description: Tags, with commas between.
    type: str
  docker_volume_size:
    description: The size of the runtime's volume, in GB.
    type: int
  apiserver_port:
    description: The port of the cluster's API.
    type: int
  is_floating_ip_enabled:
    description: Whether nodes get floating addresses.
    type: bool
    aliases: [floating_ip_enabled]
  is_master_lb_enabled:
    description: Whether the API is balanced, as several masters need.
    type: bool
    aliases: [master_lb_enabled]
  is_public:
    description: Whether every project may use it.
    type: bool
    aliases: [public]
  is_hidden:
    description: Whether it is kept from other projects.
    type: bool
    aliases: [hidden]
  is_registry_enabled:
    description: Whether clusters run a registry.
    type: bool
    aliases: [registry_enabled]
  is_tls_disabled:
    description: Whether the API goes without TLS.
    type: bool
    aliases: [tls_disabled]
"""
EXAMPLES = """
- moorage.cloud.cluster_template:
    cloud: moorage
    name: small
    coe: kubernetes
    image_id: k8s-1.34
    flavor_id: m1.small
"""
RETURN = """
cluster_template:
  description: The template.
  returned: when it exists and the state is present
  type: dict
"""

_TEXTS = (
    *("coe", "image_id", "driver", "server_type", "flavor_id", "master_flavor_id", "keypair_id", "tags"),
    *("external_network_id", "fixed_network", "fixed_subnet", "network_driver", "volume_driver", "dns_nameserver"),
    *("docker_storage_driver", "http_proxy", "https_proxy", "no_proxy", "insecure_registry"),
)
_FLAGS = ("floating_ip_enabled", "master_lb_enabled", "public", "hidden", "registry_enabled", "tls_disabled")
_OPTIONS: dict[str, Record] = {
    **{name: {"no_log": False} for name in _TEXTS},
    **{name: {"type": "int"} for name in ("docker_volume_size", "apiserver_port")},
    **{f"is_{name}": {"type": "bool", "aliases": [name]} for name in _FLAGS},
    "labels": {"type": "raw"},
}


def manage(task: Task) -> None:
    api = task.api
    template = api.find_own("clustertemplates", task.options["name"])
    if task.options["state"] == "absent":
        task.delete(template, "clustertemplates")
        return
    wanted = task.wanted(_OPTIONS)
    if "labels" in wanted:
        wanted["labels"] = labels(wanted["labels"])
    if template is None:
        body = {"name": task.options["name"], **wanted}
        if task.will_change({}, body):
            template = api.send("POST", "clustertemplates", body=body)
    elif (changes := differing(template, wanted)) and task.will_change(old_values(template, changes), changes):
        template = api.patch("clustertemplates", template["uuid"], fields=changes)
    if template:
        renamed = {f"is_{name}": template[name] for name in _FLAGS}
        task.result["cluster_template"] = {**template, **renamed, "id": template["uuid"]}


if __name__ == "__main__":
    run(_OPTIONS, manage, required_if=[("state", "present", ["coe", "image_id"])])
