"""StorageClasses for the cloud's volume types and share types."""

import hashlib
import json
import re
from collections.abc import Iterator, Mapping, Sequence

from moorage.drivers.openstack import cloud_config
from moorage.drivers.openstack.offer import Offer
from moorage.kube.objects import Object

_SHARE_SECRETS = {
    f"csi.storage.k8s.io/{use}-secret-{key}": value
    for use in ("provisioner", "controller-expand", "node-stage", "node-publish")
    for key, value in (("name", cloud_config.SECRET), ("namespace", cloud_config.NAMESPACE))
}


def classes(offer: Offer, *, volumes: bool, shares: bool) -> list[Object]:
    found = []
    for name, kind in _named("block", offer.volume_types if volumes else None):
        # Only once a pod has a node is it known which zone its volume must be in.
        found.append(_class(name, "cinder.csi.openstack.org", {"type": kind}, "WaitForFirstConsumer"))
    for name, kind in _named("share", offer.share_types if shares else None):
        found.append(_class(name, "nfs.manila.csi.openstack.org", {"type": kind, **_SHARE_SECRETS}, "Immediate"))
    return found


def _named(prefix: str, kinds: Sequence[str] | None) -> Iterator[tuple[str, str]]:
    """A type's name is free text, so two may come to the same words."""
    taken = set()
    for kind in kinds or ():
        words = re.sub("[^a-z0-9]+", "-", kind.lower())[:50].strip("-")
        if not words or words in taken:
            words = f"{words}-{hashlib.sha256(json.dumps(kind).encode()).hexdigest()[:6]}".lstrip("-")
        taken.add(words)
        yield f"{prefix}-{words}", kind


def _class(name: str, provisioner: str, parameters: Mapping[str, str], binding: str) -> Object:
    return {
        "apiVersion": "storage.k8s.io/v1",
        "kind": "StorageClass",
        "metadata": {"name": name},
        "provisioner": provisioner,
        "parameters": parameters,
        "allowVolumeExpansion": True,
        "volumeBindingMode": binding,
    }
