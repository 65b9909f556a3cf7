"""What a new local cluster holds: CoreDNS, the default StorageClass, and the rights that they need."""

from moorage.drivers.local.layout import HUB_ADDRESS
from moorage.images import base_images
from moorage.nodes.description import Ports
from moorage.nodes.kubernetes.addons import Object, dns, kubelet_api, storage

VOLUMES_USER = "moorage:volumes"


def objects(*, masters: int, forward_dns: bool) -> list[Object]:
    """DNS comes first: it takes longest to start."""
    # The program comes from the node: unpacking an image of it would slow every create.
    program, api = "/opt/moorage/bin/coredns", (HUB_ADDRESS, Ports().api)
    names = dns(masters=masters, forward=forward_dns, image=base_images.BUSYBOX, api=api, program=program)
    return [*names, *storage(VOLUMES_USER), kubelet_api()]
