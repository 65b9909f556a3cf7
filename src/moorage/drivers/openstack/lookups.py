"""Finds what a template or a cluster names in the cloud, by name or ID, as the caller sees it."""

import re
from collections.abc import Iterable, Mapping
from functools import cached_property
from typing import Any, NamedTuple

from moorage.drivers.openstack.connections import Connection
from moorage.model.errors import InvalidError
from moorage.model.lookup import as_uuid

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
            origin = (
                f"The property kube_version of the image {self.name}" if self.kube_version else "The label kube_tag"
            )
            raise InvalidError(f"{origin} must be a version such as v1.34.3, not {text!r}")
        return f"v{match[1]}"


class Flavor(NamedTuple):
    id: str
    name: str
    cpus: int
    ram_mb: int
    disk_gb: int


class Network(NamedTuple):
    id: str
    name: str
    external: bool


class Subnet(NamedTuple):
    id: str
    name: str
    network_id: str
    cidr: str


class Lookups:
    """For one request: each list is fetched once. Every refusal is an InvalidError that names the value."""

    def __init__(self, connection: Connection) -> None:
        self._cloud = connection
        self._images: dict[str, CloudImage] = {}

    def image(self, reference: str) -> CloudImage:
        if reference not in self._images:
            glance = self._cloud.image
            by_id = glance.find_image(reference) if as_uuid(reference) else None
            found = _only("image", reference, [by_id] if by_id else glance.images(name=reference))
            if found.status != "active":
                raise InvalidError(f"The image {reference} is {found.status}, so no server can boot from it")
            version = (found.properties or {}).get("kube_version")
            os = found.os_distro and found.os_distro.lower()
            self._images[reference] = CloudImage(
                found.id, found.name or found.id, os, version, found.min_disk or 0, found.min_ram or 0
            )
        return self._images[reference]

    def flavor(self, reference: str) -> Flavor:
        found = _only("flavor", reference, self._flavors)
        return Flavor(found.id, found.name, found.vcpus, found.ram, found.disk)

    def keypair(self, name: str) -> str:
        """Its public key. A keypair is one user's, so another member's servers cannot name it."""
        return str(_only("keypair", name, self._cloud.compute.keypairs()).public_key)

    def network(self, reference: str) -> Network:
        found = _only("network", reference, self._cloud.network.networks(**_filter(reference)))
        return Network(found.id, found.name, bool(found.is_router_external))

    def external_network(self, reference: str | None) -> Network:
        """Without a name, the only one that there is."""
        if reference:
            if not (network := self.network(reference)).external:
                raise InvalidError(f"The network {reference} is not external; see: openstack network list --external")
            return network
        found = list(self._cloud.network.networks(is_router_external=True))
        if len(found) != 1:
            raise InvalidError(f"The cloud has {len(found)} external networks; name one in external_network_id")
        return Network(found[0].id, found[0].name, True)

    def subnet(self, reference: str, network: Network | None = None) -> Subnet:
        found = [
            item for item in self._cloud.network.subnets(**_filter(reference)) if reference in (item.id, item.name)
        ]
        within = [item for item in found if network is None or item.network_id == network.id]
        if network and found and not within:
            raise InvalidError(f"The subnet {reference} is not part of the network {network.name or network.id}")
        chosen = _only("subnet", reference, within)
        return Subnet(chosen.id, chosen.name, chosen.network_id, chosen.cidr)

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
    if 0 < (disk := boot_volume_gb or flavor.disk_gb) < image.min_disk_gb:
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
