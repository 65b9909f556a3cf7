"""For each minor version of Kubernetes, the releases of the programs that follow it."""

from collections.abc import Mapping

from moorage.model import versions

# Those of kubernetes/cloud-provider-openstack, which has the cloud controller, the CSI drivers and Keystone's webhook.
_PROVIDER = {28: "v1.28.3", 29: "v1.29.1", 30: "v1.30.3", 31: "v1.31.4", 32: "v1.32.1", 33: "v1.33.1", 34: "v1.34.1"}
_PROVIDER |= {35: "v1.35.0", 36: "v1.36.0"}
_AUTOSCALER = {31: "v1.31.5", 32: "v1.32.7", 33: "v1.33.6", 34: "v1.34.5", 35: "v1.35.2", 36: "v1.36.1"}


def of_provider(kubernetes: str | None) -> str:
    return _nearest(_PROVIDER, kubernetes)


def of_autoscaler(kubernetes: str | None) -> str:
    return _nearest(_AUTOSCALER, kubernetes)


def _nearest(table: Mapping[int, str], kubernetes: str | None) -> str:
    """A release that exists is better than a guess at one: a new Kubernetes comes out before these do."""
    version = versions.parse(kubernetes)
    return table[min(max(version.minor if version else max(table), min(table)), max(table))]
