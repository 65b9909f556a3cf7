"""The four definitions that come with Moorage. Their parameters and outputs have the names that Magnum gave them."""

from dataclasses import replace

from moorage import nodes
from moorage.drivers import values
from moorage.drivers.heat.definitions import Definition, Parameter, Role
from moorage.drivers.heat.engines import Kubernetes, Mesos, Swarm
from moorage.drivers.heat.hot import TEMPLATES
from moorage.model.template import ClusterType
from moorage.nodes.swarm.engine import COES

COMMON = (
    Parameter("cluster_name", cluster="name"),
    Parameter("ssh_key_name", "keypair_id", "keypair", required=True),
    Parameter("external_network", "external_network_id", required=True),
    Parameter("server_image", "image_id", "image_id"),
    Parameter("master_flavor", "master_flavor_id", "master_flavor_id"),
    Parameter("number_of_masters", cluster="master_count"),
    Parameter("docker_volume_size", "docker_volume_size", "docker_volume_size"),
    Parameter("dns_nameserver", "dns_nameserver", convert=values.addresses),
    Parameter("fixed_network", "fixed_network", "fixed_network", convert=values.unless_range),
    Parameter("fixed_subnet", "fixed_subnet", "fixed_subnet"),
    Parameter("fixed_network_cidr", "fixed_network", "fixed_network", convert=values.if_range),
    Parameter("fixed_network_cidr", label="fixed_subnet_cidr", convert=values.cidr),
    Parameter("floating_ip_enabled", cluster="floating_ip_enabled", convert=bool),
    Parameter("master_lb_enabled", cluster="master_lb_enabled", convert=bool),
    Parameter("master_lb_floating_ip_enabled", cluster="floating_ip_enabled", convert=bool),
    Parameter("master_lb_floating_ip_enabled", label="master_lb_floating_ip_enabled", convert=values.boolean),
    Parameter("api_port", "apiserver_port"),
    Parameter("http_proxy", "http_proxy", convert=values.url),
    Parameter("https_proxy", "https_proxy", convert=values.url),
    Parameter("no_proxy", "no_proxy", convert=values.line),
)
_REGISTRY = Parameter("insecure_registry", "insecure_registry", convert=values.registry)

KUBERNETES_FEDORA_COREOS = Definition(
    provides=(ClusterType("vm", "fedora-coreos", "kubernetes"), ClusterType("vm", "fedora-atomic", "kubernetes")),
    template=TEMPLATES / "kubernetes.yaml",
    parameters=(
        *COMMON,
        _REGISTRY,
        Parameter("discovery_url", cluster="discovery_url", convert=values.url),
        Parameter("minion_flavor", "flavor_id", "flavor_id"),
        Parameter("number_of_minions", cluster="node_count"),
        Parameter("network_driver", "network_driver"),
        Parameter("flannel_network_cidr", label="flannel_network_cidr", convert=values.cidr),
        Parameter("flannel_use_vxlan", label="flannel_use_vxlan", convert=values.boolean),
        Parameter("flannel_network_subnetlen", label="flannel_network_subnetlen", convert=values.prefix_length),
        Parameter("container_infra_prefix", label="container_infra_prefix", convert=values.image_prefix),
    ),
    masters=Role("number_of_masters", "masters_to_remove", "master_flavor", "kube_masters_external"),
    workers=Role("number_of_minions", "minions_to_remove", "minion_flavor", "kube_minions_external"),
    api_address="api_address",
    engine=Kubernetes(masked=("zincati.service",)),
    boot=nodes.ignition,
)

KUBERNETES_FLATCAR = replace(
    KUBERNETES_FEDORA_COREOS,
    provides=(ClusterType("vm", "flatcar", "kubernetes"), ClusterType("vm", "coreos", "kubernetes")),
    engine=Kubernetes(masked=("update-engine.service", "locksmithd.service"), has_token=True),
)

SWARM_FEDORA_COREOS = Definition(
    provides=tuple(ClusterType("vm", os, coe) for os in ("fedora-coreos", "fedora-atomic") for coe in COES),
    template=TEMPLATES / "swarm.yaml",
    parameters=(
        *COMMON,
        _REGISTRY,
        Parameter("discovery_url", cluster="discovery_url", convert=values.line),
        Parameter("server_flavor", "flavor_id", "flavor_id"),
        Parameter("number_of_nodes", cluster="node_count"),
    ),
    masters=Role("number_of_masters", "masters_to_remove", "master_flavor", "swarm_masters_external"),
    workers=Role("number_of_nodes", "nodes_to_remove", "server_flavor", "swarm_nodes_external"),
    api_address="swarm_master",
    engine=Swarm(),
    boot=nodes.ignition,
)

MESOS_UBUNTU = Definition(
    provides=(ClusterType("vm", "ubuntu", "mesos"),),
    template=TEMPLATES / "mesos.yaml",
    parameters=(
        *COMMON,
        Parameter("slave_flavor", "flavor_id", "flavor_id"),
        Parameter("number_of_slaves", cluster="node_count"),
    ),
    masters=Role("number_of_masters", "masters_to_remove", "master_flavor", "mesos_masters"),
    workers=Role("number_of_slaves", "slaves_to_remove", "slave_flavor", "mesos_slaves"),
    api_address="mesos_master",
    engine=Mesos(),
    boot=nodes.cloud_init,
)

DEFINITIONS = {
    "kubernetes-fedora-coreos": KUBERNETES_FEDORA_COREOS,
    "kubernetes-flatcar": KUBERNETES_FLATCAR,
    "swarm-fedora-coreos": SWARM_FEDORA_COREOS,
    "mesos-ubuntu": MESOS_UBUNTU,
}
