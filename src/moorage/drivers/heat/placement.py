"""Where a group's new servers and their volumes go, and what they boot from."""

from dataclasses import dataclass

from moorage.drivers.contract import Cluster, NodeGroup
from moorage.drivers.openstack import server_groups
from moorage.drivers.openstack.connections import Connection
from moorage.drivers.openstack.offer import Offer
from moorage.model.labels import whole_number


@dataclass(frozen=True, kw_only=True)
class Placement:
    zone: str
    boot_volume_gb: int
    boot_volume_type: str
    server_group_policy: str | None

    @classmethod
    def of(cls, cluster: Cluster, group: NodeGroup) -> "Placement":
        labels = {**cluster.labels, **group.labels}
        return cls(
            zone=labels.get("availability_zone", ""),
            boot_volume_gb=whole_number(labels, "boot_volume_size"),
            boot_volume_type=labels.get("boot_volume_type", ""),
            server_group_policy=server_groups.policy(labels, is_master=group.is_master),
        )

    def check(self, group: NodeGroup, offer: Offer) -> None:
        offer.check_zone(self.zone)
        offer.check_volume(self.boot_volume_gb, self.boot_volume_type, "the label boot_volume_size")
        offer.check_volume(group.docker_volume_size, None, "docker_volume_size")

    def parameters(self, connection: Connection, cluster: Cluster, group: NodeGroup) -> dict[str, object]:
        """For server.yaml. It makes the server group if there is none."""
        policy, server_group = self.server_group_policy, ""
        if policy:
            server_group = server_groups.ensure(connection, f"{server_group_prefix(cluster, group)}{policy}", policy)
        is_cinders = self.zone and self.zone in (Offer.of(connection).volume_zones or ())
        return {
            "availability_zone": self.zone,
            "volume_zone": self.zone if is_cinders else "",
            "boot_volume_size": self.boot_volume_gb,
            "boot_volume_type": self.boot_volume_type,
            "server_group": server_group,
        }


def server_group_prefix(cluster: Cluster, group: NodeGroup | None = None) -> str:
    return f"moorage-{cluster.uuid}-" + (f"{group.uuid}-" if group else "")
