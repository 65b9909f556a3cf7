"""Finds what a template or a cluster names in the cloud, by name or ID, as the caller sees it."""

import re
from collections.abc import Iterable, Mapping
from functools import cache, cached_property
from typing import Any, NamedTuple

from moorage.drivers.openstack.connections import Connection
from moorage.drivers.openstack.offer import Offer
from moorage.model.errors import InvalidError
from moorage.model.lookup import as_uuid

Resource = Any
"""One of openstacksdk's."""
_VERSION = re.compile(r"v?([0-9]{1,3}\.[0-9]{1,3}\.[0-9]{1,4})")


class CloudImage(NamedTuple):
    id: str
    name: str
    os: str | None
    kube_version: str | None
    min_disk_gb: int
    min_ram_mb: int

    def system(self) -> str:
        if not self.os:
            raise InvalidError(
                f"The image {self.name} does not say what system it holds; "
                f"set that with: openstack image set --property os_distro=NAME {self.id}"
            )
        return self.os

    def version(self, labels: Mapping[str, str]) -> str | None:
        """The image's own kube_version counts before the label kube_tag, which groups inherit across upgrades."""
        text = self.kube_version or labels.get("kube_tag")
        if not text:
            return None
        if not (match := _VERSION.fullmatch(text.strip())):
            origin = f"property kube_version of the image {self.name}" if self.kube_version else "label kube_tag"
            raise InvalidError(f"The {origin} must be a version such as v1.34.3, not {text!r}")
        return f"v{match[1]}"


class Flavor(NamedTuple):
    id: str
    name: str
    cpus: int
    ram_mb: int
    disk_gb: int


class Lookups:
    """For one request: each list is fetched once. Every refusal is an InvalidError that names the value."""

    def __init__(self, connection: Connection) -> None:
        self._cloud = connection
        self.image, self.network = cache(self._image), cache(self._network)

    def _image(self, reference: str) -> CloudImage:
        by_id = self._cloud.image.find_image(reference) if as_uuid(reference) else None
        found = _only("image", reference, [by_id] if by_id else self._cloud.image.images(name=reference))
        if found.status != "active":
            raise InvalidError(f"The image {reference} is {found.status}, so no server can boot from it")
        os, version = found.os_distro and found.os_distro.lower(), (found.properties or {}).get("kube_version")
        return CloudImage(found.id, found.name or found.id, os, version, found.min_disk or 0, found.min_ram or 0)

    def flavor(self, reference: str) -> Flavor:
        found = _only("flavor", reference, self._flavors)
        return Flavor(found.id, found.name, found.vcpus, found.ram, found.disk)

    def keypair(self, name: str) -> str:
        """Its public key. A keypair is one user's, so another member's servers cannot name it."""
        return str(_only("keypair", name, self._cloud.compute.keypairs()).public_key)

    def _network(self, reference: str) -> Resource:
        return _only("network", reference, self._cloud.network.networks(**_filter(reference)))

    def external_network(self, reference: str | None) -> Resource:
        """Without a name, the only one that there is."""
        found = [self.network(reference)] if reference else [*self._cloud.network.networks(is_router_external=True)]
        if len(found) != 1:
            raise InvalidError(f"The cloud has {len(found)} external networks; name one in external_network_id")
        if not found[0].is_router_external:
            raise InvalidError(f"The network {reference} is not external; see: openstack network list --external")
        return found[0]

    def subnet(self, reference: str, network: Resource | None = None) -> Resource:
        found = [
            item for item in self._cloud.network.subnets(**_filter(reference)) if reference in (item.id, item.name)
        ]
        within = [item for item in found if network is None or item.network_id == network.id]
        if network is not None and found and not within:
            raise InvalidError(f"The subnet {reference} is not part of the network {network.name or network.id}")
        return _only("subnet", reference, within)

    def fixed(self, network: str | None, subnet: str | None) -> tuple[Resource | None, Resource | None]:
        """A cluster's `fixed_network` and `fixed_subnet`, where it has them."""
        found = self.network(network) if network else None
        return found, self.subnet(subnet, found) if subnet else None

    @cached_property
    def offer(self) -> Offer:
        return Offer.of(self._cloud)

    @cached_property
    def _flavors(self) -> list[Any]:
        return list(self._cloud.compute.flavors())


def check_fit(image: CloudImage, flavor: Flavor, boot_volume_gb: int = 0) -> None:
    """Nova would say the same, but only once the cluster is half made."""
    if flavor.ram_mb < image.min_ram_mb:
        raise InvalidError(
            f"The flavor {flavor.name} has {flavor.ram_mb} MB of memory, "
            f"and the image {image.name} needs {image.min_ram_mb}; choose a larger one"
        )
    if not (disk := boot_volume_gb or flavor.disk_gb):
        raise InvalidError(f"The flavor {flavor.name} has no disk; set the label boot_volume_size, or choose another")
    if disk < image.min_disk_gb:
        owner = "The boot volume" if boot_volume_gb else f"The flavor {flavor.name}"
        raise InvalidError(
            f"{owner} has {disk} GB of disk, and the image {image.name} needs {image.min_disk_gb}; choose a larger one"
        )


def _filter(reference: str) -> dict[str, str]:
    return {"id" if as_uuid(reference) else "name": reference}


def _only(kind: str, reference: str, candidates: Iterable[Any]) -> Any:
    items = list(candidates)
    found = [item for item in items if item.id == reference] or [item for item in items if item.name == reference]
    if not found:
        raise InvalidError(f"The cloud has no {kind} {reference!r} that you can use; see: openstack {kind} list")
    if len(found) > 1:
        raise InvalidError(f"The cloud has {len(found)} {kind}s named {reference!r}; give the ID of one")
    return found[0]
