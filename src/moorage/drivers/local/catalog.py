"""The images, flavors and networks that this driver has, and the fields that it must refuse."""

import ipaddress
import re
from collections.abc import Mapping
from typing import NamedTuple
from urllib.parse import urlsplit

from moorage.binaries.catalog import DEFAULT_KUBERNETES, KUBERNETES_VERSIONS, release_of
from moorage.drivers import values
from moorage.drivers.contract import Image, InvalidError, NodeGroup, TemplateSpec
from moorage.drivers.local import exposure
from moorage.nodes.settings import NodeSettings
from moorage.nodes.swarm.engine import COES as SWARM_COES

GIB = 1024**3
_PROXY_PORTS = {"http": 80, "https": 443, "socks5": 1080}
# kube-proxy's nftables mode needs it.
_OLDEST_MINOR = 31
OS = "local"
NETWORK = "public"
DEFAULT_FLAVOR = "m1.medium"
SWARM_IMAGE = "swarm"
KUBERNETES_IMAGES = {f"k8s-{minor}": minor for minor in KUBERNETES_VERSIONS}
IMAGES = (*KUBERNETES_IMAGES, SWARM_IMAGE)


class Flavor(NamedTuple):
    cpus: int
    memory: int


FLAVORS = {"m1.small": Flavor(1, 2 * GIB), "m1.medium": Flavor(2, 4 * GIB), "m1.large": Flavor(4, 8 * GIB)}


def builtin_templates() -> list[TemplateSpec]:
    return [
        TemplateSpec(
            name=image,
            coe="swarm" if image == SWARM_IMAGE else "kubernetes",
            image_id=image,
            flavor_id=DEFAULT_FLAVOR,
            master_flavor_id=DEFAULT_FLAVOR,
            external_network_id=NETWORK,
            master_lb_enabled=True,
            public=True,
        )
        for image in IMAGES
    ]


def image(image_id: str) -> Image:
    """Docker's version is the one that the host's release has, and is known only once it is fetched."""
    return Image(OS, None if image_id == SWARM_IMAGE else f"v{release_of(kubernetes_of(image_id))}")


def kubernetes_of(image_id: str) -> str:
    """The version of Kubernetes by which the image's programs are found. Any serves for a swarm."""
    if match := re.fullmatch(r"k8s-v?(1\.([0-9]{2,3})\.(0|[1-9][0-9]?))", image_id):
        if int(match[2]) < _OLDEST_MINOR:
            raise InvalidError(
                f"The image {image_id} is too old; the oldest that nodes can run is k8s-1.{_OLDEST_MINOR}.0"
            )
        return match[1]
    if image_id not in IMAGES:
        raise InvalidError(
            f"There is no image {image_id!r}; the local driver has {', '.join(IMAGES)}, "
            "and any release of Kubernetes by its whole version, as in k8s-1.35.0"
        )
    return KUBERNETES_IMAGES.get(image_id, DEFAULT_KUBERNETES)


def flavor(name: str | None) -> Flavor:
    if name and name not in FLAVORS:
        raise InvalidError(f"There is no flavor {name!r}; the local driver has {', '.join(FLAVORS)}")
    return FLAVORS[name or DEFAULT_FLAVOR]


def check_template(template: TemplateSpec) -> None:
    flavor(template.flavor_id)
    flavor(template.master_flavor_id)
    check_networks(template.external_network_id, template.fixed_network, subnet=template.fixed_subnet)
    check_labels(template.labels, template.image_id)
    _check_image(template.image_id, template.coe)
    if template.coe in SWARM_COES:
        # flannel is every template's default, so it cannot be told from no choice at all.
        if template.network_driver not in ("docker", "flannel"):
            raise InvalidError(f"A swarm has no network_driver {template.network_driver!r}; use docker")
    elif template.network_driver != "flannel":
        raise InvalidError(
            f"The local driver has no network_driver {template.network_driver!r}: it routes between nodes "
            "by itself, and enforces NetworkPolicy; leave it out, or use flannel"
        )
    values.refuse_unsupported(template, "local")
    for server in nameservers(template):
        if server.version != 4 or server.is_loopback:
            raise InvalidError(f"Nodes cannot reach the dns_nameserver {server}; give a non-loopback IPv4 address")
    registry_address(template)
    proxy_addresses(template)


def _check_image(image_id: str, coe: str) -> None:
    fitting = [SWARM_IMAGE] if coe in SWARM_COES else list(KUBERNETES_IMAGES)
    kubernetes_of(image_id)
    if (image_id == SWARM_IMAGE) != (coe in SWARM_COES):
        raise InvalidError(f"The image {image_id} cannot run {coe}; use {' or '.join(fitting)}")


def check_group(group: NodeGroup, coe: str) -> None:
    flavor(group.flavor_id)
    check_labels(group.labels, group.image_id)
    _check_image(group.image_id, coe)
    if coe in SWARM_COES and (group.node_labels or group.node_taints):
        raise InvalidError(f"Node labels and taints need Kubernetes, and this cluster runs {coe}")


def check_networks(*networks: str | None, subnet: str | None) -> None:
    for network in networks:
        if network and network != NETWORK:
            raise InvalidError(f"There is no network {network!r}; the local driver has only {NETWORK}")
    if subnet:
        raise InvalidError(f"There is no subnet {subnet!r}; each local cluster gets its own, so leave fixed_subnet out")


def check_labels(labels: Mapping[str, str], image_id: str) -> None:
    NodeSettings.of(labels)
    exposure.ports(labels)
    exposure.mounts(labels)
    minor, tag = kubernetes_of(image_id), labels.get("kube_tag")
    if tag and image_id != SWARM_IMAGE and tag.removeprefix("v").split(".")[:2] != minor.split(".")[:2]:
        raise InvalidError(
            f"The label kube_tag asks for {tag}, but the image {image_id} has Kubernetes {minor}; "
            f"choose the version by image: {', '.join(KUBERNETES_IMAGES)}"
        )


def nameservers(template: TemplateSpec) -> list[ipaddress.IPv4Address | ipaddress.IPv6Address]:
    return [ipaddress.ip_address(item.strip()) for item in (template.dns_nameserver or "").split(",") if item]


def registry_address(template: TemplateSpec) -> tuple[str, int | None] | None:
    if not template.insecure_registry:
        return None
    address = values.converted("The insecure_registry", template.insecure_registry, values.registry)
    host, _, port = address.partition(":")
    if not 0 < int(port or 80) < 65536:
        raise InvalidError(f"The insecure_registry must be HOST or HOST:PORT, and {port} is no port")
    return host, int(port) if port else None


def proxy_addresses(template: TemplateSpec) -> dict[str, tuple[str, int]]:
    """The host and port of each proxy that is set, by its field's name."""
    found = {}
    for name, url in (("http_proxy", template.http_proxy), ("https_proxy", template.https_proxy)):
        try:
            if parts := url and urlsplit(values.url(url)):
                found[name] = (str(parts.hostname), parts.port or _PROXY_PORTS[parts.scheme])
        except ValueError as wanted:
            raise InvalidError(f"The {name} is not {wanted}") from None
    return found
