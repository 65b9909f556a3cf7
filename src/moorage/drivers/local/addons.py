"""What a new local cluster holds: CoreDNS, the default StorageClass, and the rights that they need."""

from moorage.drivers.local import base_images
from moorage.drivers.local.layout import HUB_ADDRESS
from moorage.drivers.local.runtime.volumes import PROVISIONER
from moorage.nodes.description import Ports
from moorage.nodes.kubernetes.addons import Object, dns, kubelet_api, role, rule

VOLUMES_USER = "moorage:volumes"


def objects(*, masters: int, forward_dns: bool) -> list[Object]:
    """DNS comes first: it takes longest to start."""
    # The program comes from the node: unpacking an image of it would slow every create.
    program, api = "/opt/moorage/bin/coredns", (HUB_ADDRESS, Ports().api)
    names = dns(masters=masters, forward=forward_dns, image=base_images.BUSYBOX, api=api, program=program)
    return [*names, *_storage(), kubelet_api()]


def _storage() -> list[Object]:
    rules = [
        rule("", "persistentvolumeclaims"),
        rule("", "persistentvolumes", verbs="get list watch create delete"),
        rule("", "events", verbs="create"),
        rule("storage.k8s.io", "storageclasses", verbs="get"),
    ]
    storage_class = {
        "apiVersion": "storage.k8s.io/v1",
        "kind": "StorageClass",
        "metadata": {"name": "standard", "annotations": {"storageclass.kubernetes.io/is-default-class": "true"}},
        "provisioner": PROVISIONER,
        "volumeBindingMode": "WaitForFirstConsumer",
    }
    return [*role(VOLUMES_USER, rules, {"kind": "User", "name": VOLUMES_USER}), storage_class]
