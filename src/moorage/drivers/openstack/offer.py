"""Which of OpenStack's optional parts a cloud has."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from moorage.drivers.openstack.connections import Connection
from moorage.model.errors import InvalidError
from moorage.model.labels import Labels, flag
from moorage.model.lookup import as_uuid

OVN = "ovn"


@dataclass(frozen=True, kw_only=True)
class Offer:
    """None stands for a service that the catalog lacks, or that is closed to the caller."""

    balancer_providers: Sequence[str] | None
    compute_zones: Sequence[str]
    volume_zones: Sequence[str] | None
    volume_types: Sequence[str] | None
    share_types: Sequence[str] | None = None
    """Only where they were asked for: Manila's troubles must not stop a cluster that does not use it."""

    @classmethod
    def of(cls, connection: Connection) -> "Offer":
        has = connection.has_service
        volumes = connection.block_storage if has("block-storage") else None
        return cls(
            balancer_providers=_providers(connection) if has("load-balancer") else None,
            compute_zones=_zones(connection.compute),
            volume_zones=volumes and _zones(volumes),
            volume_types=volumes and sorted(item.name for item in volumes.types()),
        )

    def for_labels(self, connection: Connection, labels: Labels) -> "Offer":
        """With the share types, if the labels ask for Manila."""
        if not flag(labels, "manila_csi_enabled", default=False):
            return self
        if (found := self.with_shares(connection)).share_types is None:
            raise InvalidError("The cloud has no Manila; remove the label manila_csi_enabled")
        return found

    def with_shares(self, connection: Connection) -> "Offer":
        if not connection.has_service("shared-file-system"):
            return self
        listed = _get(connection.shared_file_system, "/types")["share_types"]
        return replace(self, share_types=sorted(item["name"] for item in listed))

    @property
    def zones_match(self) -> bool:
        """Whether a volume can be in its server's zone, wherever that is."""
        return set(self.compute_zones) <= set(self.volume_zones or ())

    def check_octavia(self, *, for_masters: bool, provider: str | None) -> str | None:
        """Returns the provider to use."""
        if for_masters and self.balancer_providers is None:
            raise InvalidError("The cloud has no Octavia that you may use; turn off master_lb_enabled")
        return self.balancer_provider(provider)

    def balancer_provider(self, wanted: str | None) -> str | None:
        """Octavia does not say which is its default, and the cloud controller's own is amphora. So one is named."""
        offered = self.balancer_providers or ()
        if wanted and offered and wanted not in offered:
            raise InvalidError(f"The label octavia_provider must be one of {', '.join(offered)}, not {wanted!r}")
        return wanted or next((name for name in ("amphora", OVN, *offered) if name in offered), None)

    def check_zone(self, zone: str | None) -> None:
        # An admin may write ZONE:HOST.
        if zone and zone.partition(":")[0] not in self.compute_zones:
            raise InvalidError(
                f"The label availability_zone must be one of {', '.join(self.compute_zones)}, not {zone!r}"
            )

    def check_volume(self, size_gb: int | None, kind: str | None, asked_by: str) -> None:
        if size_gb and self.volume_types is None:
            raise InvalidError(f"The cloud has no Cinder, so {asked_by} cannot be honoured; leave it out")
        if size_gb and kind and not as_uuid(kind) and kind not in (self.volume_types or ()):
            raise InvalidError(f"The cloud has no volume type {kind!r}; see: openstack volume type list")


def _providers(connection: Connection) -> list[str] | None:
    """Octavia lists them to everyone who may use it, and its default policy asks for a role of its own."""
    reply = connection.load_balancer.get("/lbaas/providers")
    if reply.status_code == 403:
        return None
    connection.raise_for_status(reply)
    return sorted(item["name"] for item in reply.json()["providers"])


def _zones(service: Any) -> list[str]:
    listed = _get(service, "/os-availability-zone")["availabilityZoneInfo"]
    return sorted(item["zoneName"] for item in listed if item["zoneState"]["available"])


def _get(service: Any, path: str) -> Any:
    return service.get(path, raise_exc=True).json()
