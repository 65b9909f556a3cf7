"""What the Cluster API driver would write for a cluster, without a cloud to ask."""

from dataclasses import asdict

from moorage.charts.documents.document import Text
from moorage.charts.documents.load import Input, load
from moorage.drivers.cluster_api import groups, options
from moorage.drivers.cluster_api.facts import ClusterFacts, ServerFacts
from moorage.drivers.openstack import addons
from moorage.drivers.openstack.offer import Offer

OFFER = Offer(
    balancer_providers=["amphora"], compute_zones=["east"], volume_zones=["nova"], volume_types=["ssd"], share_types=[]
)


def shared_facts(target, offer=OFFER):
    network = asdict(options.network(target.cluster, target.template))
    nothing = dict.fromkeys(("network_id", "subnet_id", "public_key"))
    return ClusterFacts(
        auth_url="https://keystone",
        external_network_id="public",
        node_range="",
        network=network,
        offer=offer,
        **nothing,
    )


def blueprint(target, system="ubuntu"):
    return groups.Blueprint(
        target=target,
        group=target.cluster.masters,
        model="model",
        shared=shared_facts(target),
        server=ServerFacts(image_id="image", system=system, flavor_id="2", cpus=2, ram_mb=2048),
        provider_version="infrastructure.cluster.x-k8s.io/v1beta2",
    )


def default_addons(target, offer=OFFER, more=None):
    shared = shared_facts(target, offer)
    more = more or {"flannel": {"podCidr": shared.network["pod_range"]}}
    settings = addons.overrides(addons.DEFAULT_MANIFEST, target, shared.cloud, target.template.network_driver, more)
    text = Text("addons.yaml", addons.DEFAULT_MANIFEST.read_bytes())
    manifest, warnings = load(Input(documents=[text], settings=settings))
    assert warnings == []
    return manifest
