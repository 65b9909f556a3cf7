"""What the cloud says about the names in a request. Objects hold IDs, since a name can come to mean something else.

What has been found is kept in annotations of the objects that needed it, so nothing is looked up again for a cluster
or a group that is already made: its image may be retired by then, and its keypair's owner gone.
"""

import json
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import asdict, dataclass, field
from typing import Any

from moorage.drivers import values
from moorage.drivers.cluster_api import names, options
from moorage.drivers.cluster_api.cache import Objects
from moorage.drivers.contract import Caller, Cluster, InvalidError, MoorageError, NodeGroup, Target, TemplateSpec
from moorage.drivers.openstack.cloud_config import CloudFacts
from moorage.drivers.openstack.connections import Cloud, Connection, public_identity
from moorage.drivers.openstack.lookups import Lookups, check_fit
from moorage.drivers.openstack.offer import OVN, Offer
from moorage.drivers.openstack.readiness import MASTER_CPUS, MASTER_RAM_MB
from moorage.kube.objects import Object, dig
from moorage.model.labels import Labels

_ANNOTATION = "moorage/facts"
# The annotation is a stored format, in which `network` has another name.
_STORED_NETWORK = "wishes"
_MOST_REMEMBERED = 2000


@dataclass(frozen=True, kw_only=True)
class ClusterFacts:
    """What a cluster's machines share in the cloud."""

    auth_url: str
    external_network_id: str
    network_id: str | None
    subnet_id: str | None
    node_range: str
    public_key: str | None
    network: Mapping[str, Any]
    """The options.Network that it was made with."""
    # A cluster of the first format has none of the rest.
    offer: Offer | None = None
    network_name: str | None = None
    default_labels: Labels = field(default_factory=dict)

    @property
    def cloud(self) -> CloudFacts:
        return CloudFacts(
            auth_url=self.auth_url,
            external_network_id=self.external_network_id,
            offer=self.offer,
            wanted_provider=self.network["octavia_provider"],
            algorithm=self.network["octavia_lb_algorithm"],
            monitors=self.network["octavia_lb_healthcheck"],
            network_name=self.network_name,
        )

    def is_balanced(self, cluster: Cluster) -> bool:
        """Wherever it can be, asked for or not: only then can a master be replaced."""
        return cluster.master_lb_enabled or (self.offer is not None and self.cloud.has_octavia)


@dataclass(frozen=True, kw_only=True)
class ServerFacts:
    """What a group's machines are made of."""

    image_id: str
    system: str
    flavor_id: str
    cpus: int
    ram_mb: int
    format: int = 1
    volumes_in_zone: bool = True
    extra_network_ids: Sequence[str] = ()


class Finder:
    def __init__(self, cloud: Cloud, default_labels: Labels) -> None:
        self._cloud, self._default_labels = cloud, default_labels
        # What a request's check has found, for the operation that follows it. By the name of the object it is for.
        self._checked: dict[str, ClusterFacts | ServerFacts] = {}

    def check(self, target: Target, caller: Caller, groups: Sequence[tuple[NodeGroup, str]], *, shared: bool) -> None:
        """Each group comes with the name of its machine template."""
        if not (shared or groups):
            return
        with self._cloud.as_caller(caller) as connection:
            find = Lookups(connection)
            for group, model in groups:
                self._checked[model] = _find_server(target, group, find)
            if shared:
                self._checked[names.of_cloud_secret(target.cluster)] = self._find_cluster(target, connection, find)
        for name in list(self._checked)[:-_MOST_REMEMBERED]:
            self._checked.pop(name, None)

    def cluster(self, target: Target, objects: Objects) -> ClusterFacts:
        name = names.of_cloud_secret(target.cluster)
        if secret := objects.get("Secret", name):
            return of_cluster(secret)
        if isinstance(found := self._checked.get(name), ClusterFacts):
            return found
        with self._connection(target) as connection:
            return self._find_cluster(target, connection, Lookups(connection))

    def server(self, target: Target, group: NodeGroup, model: str, objects: Objects) -> ServerFacts:
        if template := objects.get("OpenStackMachineTemplate", model):
            return of_server(template)
        if isinstance(found := self._checked.get(model), ServerFacts):
            return found
        with self._connection(target) as connection:
            return _find_server(target, group, Lookups(connection))

    def _find_cluster(self, target: Target, connection: Connection, find: Lookups) -> ClusterFacts:
        cluster, spec = target.cluster, options.network(target.cluster, target.template)
        network, subnet = find.fixed(cluster.fixed_network, cluster.fixed_subnet)
        if subnet:
            ranges = {"the pods' range": spec.pod_range, "service_cluster_ip_range": spec.service_cluster_ip_range}
            values.check_apart({"The fixed_subnet": subnet.cidr, **ranges})
            network = network or find.network(subnet.network_id)
        offer = find.offer.for_labels(connection, cluster.labels)
        provider = offer.check_octavia(for_masters=cluster.master_lb_enabled, provider=spec.octavia_provider)
        if provider == OVN and spec.api_master_lb_allowed_cidrs:
            raise InvalidError(options.NO_RANGES_ON_OVN)
        return ClusterFacts(
            auth_url=public_identity(connection),
            external_network_id=find.external_network(spec.external_network_id).id,
            network_id=network.id if network else None,
            subnet_id=subnet.id if subnet else None,
            node_range=subnet.cidr if subnet else "" if network else spec.fixed_subnet_cidr,
            public_key=_ssh_key(cluster.keypair, find) if cluster.keypair else None,
            network=asdict(spec),
            offer=offer,
            network_name=network.name if network else names.of_own_network(cluster),
            default_labels=self._default_labels,
        )

    def _connection(self, target: Target) -> AbstractContextManager[Connection]:
        credential = target.credential
        return self._cloud.as_credential(credential) if credential else self._cloud.as_service()


def check_template(template: TemplateSpec, find: Lookups) -> None:
    image = find.image(template.image_id)
    if not image.version(template.labels):
        raise InvalidError(options.NO_VERSION.format(template.image_id))
    for flavor in filter(None, (template.flavor_id, template.master_flavor_id)):
        find.flavor(flavor)
    if template.keypair_id:
        _ssh_key(template.keypair_id, find)
    if template.external_network_id:
        find.external_network(template.external_network_id)
    find.fixed(template.fixed_network, template.fixed_subnet)


def _find_server(target: Target, group: NodeGroup, find: Lookups) -> ServerFacts:
    if not group.flavor_id:
        name = "master_flavor_id" if group.is_master else "flavor_id"
        raise InvalidError(f"The node group {group.name} has no flavor; give the cluster or its template a {name}")
    image, flavor = find.image(group.image_id), find.flavor(group.flavor_id)
    if image.system() not in ("ubuntu", "flatcar"):
        raise InvalidError(f"The image {group.image_id} holds {image.os}; this driver boots ubuntu and flatcar")
    node, offer = options.node(target.template_of(group), group.labels), find.offer
    check_fit(image, flavor, node.boot_volume_gb)
    offer.check_zone(node.zone)
    offer.check_volume(node.boot_volume_gb, node.boot_volume_type, "the label boot_volume_size")
    offer.check_volume(group.docker_volume_size, node.container_volume_type, "docker_volume_size")
    offer.check_volume(group.is_master and node.etcd_volume_gb, node.etcd_volume_type, "the label etcd_volume_size")
    if group.is_master and (flavor.cpus < MASTER_CPUS or flavor.ram_mb < MASTER_RAM_MB):
        raise InvalidError(
            f"kubeadm needs {MASTER_CPUS} CPUs and {MASTER_RAM_MB} MB for a master, "
            f"and the flavor {flavor.name} has {flavor.cpus} and {flavor.ram_mb}; choose a larger one"
        )
    return ServerFacts(
        image_id=image.id,
        system=image.system(),
        flavor_id=flavor.id,
        cpus=flavor.cpus,
        ram_mb=flavor.ram_mb,
        format=2,
        # The provider spreads masters over the zones itself.
        volumes_in_zone=node.zone in (offer.volume_zones or ()) if node.zone else group.is_master and offer.zones_match,
        extra_network_ids=[find.network(name).id for name in node.extra_networks],
    )


def _ssh_key(keypair: str, find: Lookups) -> str:
    """Without its comment, which is free text."""
    words = find.keypair(keypair).split()[:2]
    if len(words) < 2 or not words[0].startswith(("ssh-", "ecdsa-", "sk-")) or "{" in "".join(words):
        raise InvalidError(f"The keypair {keypair} is not an SSH key; choose one of the type ssh")
    return " ".join(words)


def as_annotation(facts: ClusterFacts | ServerFacts) -> dict[str, str]:
    stored = {_STORED_NETWORK if key == "network" else key: value for key, value in asdict(facts).items()}
    return {_ANNOTATION: json.dumps(stored, sort_keys=True)}


def of_cluster(secret: Object) -> ClusterFacts:
    stored = _recorded(secret)
    stored["offer"] = stored.get("offer") and Offer(**stored["offer"])
    return ClusterFacts(**stored)


def of_server(template: Object) -> ServerFacts:
    return ServerFacts(**_recorded(template))


def _recorded(item: Object) -> dict[str, Any]:
    try:
        stored = dict(json.loads(dig(item, "metadata", "annotations", _ANNOTATION)))
        return {"network" if key == _STORED_NETWORK else key: value for key, value in stored.items()}
    except (TypeError, ValueError):
        raise MoorageError(
            f"The {item['kind']} {item['metadata']['name']} in the management cluster has lost its annotation "
            f"{_ANNOTATION}; put it back from a backup"
        ) from None
