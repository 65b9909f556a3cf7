"""What made a cluster that was imported from Magnum."""

from enum import StrEnum
from typing import NamedTuple

INHERITED = "frommagnum"
"""The shape of a node group whose nodes are still made as Magnum's driver made them. It is as long as a template's."""
STATE_KEY = "magnum"
"""Under this, the cluster's state has its trust, and where its certificates were."""


class Maker(StrEnum):
    HEAT = "heat"
    TOPOLOGY = "magnum-cluster-api"
    HELM = "magnum-capi-helm"


class Provenance(NamedTuple):
    maker: Maker
    namespace: str
    name: str
    """Magnum's stack_id: that of a Heat stack, or the name of a Cluster in the management cluster."""

    def __str__(self) -> str:
        """This is a stored format."""
        return "/".join(self)

    @classmethod
    def parse(cls, text: str) -> "Provenance":
        maker, namespace, name = text.split("/", 2)
        return cls(Maker(maker), namespace, name)
