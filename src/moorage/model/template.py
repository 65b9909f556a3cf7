"""Cluster templates. Field names and defaults are Magnum's."""

import hashlib
import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime
from typing import NamedTuple


class ClusterType(NamedTuple):
    """What Magnum chooses a driver by."""

    server_type: str
    os: str
    coe: str


class Image(NamedTuple):
    os: str
    coe_version: str | None = None
    """Such as v1.34.3. Kubernetes cannot be upgraded without it."""


@dataclass(frozen=True, kw_only=True)
class TemplateSpec:
    """What a user chooses. Names of images, flavors and networks are kept exactly as sent."""

    coe: str
    image_id: str
    name: str | None = None
    driver: str | None = None
    server_type: str = "vm"
    flavor_id: str | None = None
    master_flavor_id: str | None = None
    keypair_id: str | None = None
    external_network_id: str | None = None
    fixed_network: str | None = None
    fixed_subnet: str | None = None
    network_driver: str = "flannel"
    volume_driver: str | None = None
    dns_nameserver: str | None = None
    apiserver_port: int | None = None
    docker_volume_size: int | None = None
    docker_storage_driver: str | None = None
    http_proxy: str | None = None
    https_proxy: str | None = None
    no_proxy: str | None = None
    insecure_registry: str | None = None
    tags: str | None = None
    labels: Mapping[str, str] = field(default_factory=dict)
    floating_ip_enabled: bool = True
    master_lb_enabled: bool = False
    registry_enabled: bool = False
    tls_disabled: bool = False
    public: bool = False
    hidden: bool = False


@dataclass(frozen=True, kw_only=True)
class Template(TemplateSpec):
    uuid: str
    name: str = ""
    driver: str = ""
    cluster_distro: str
    coe_version: str | None
    project_id: str
    user_id: str
    created_at: datetime
    updated_at: datetime | None = None


def shape(template: Template, image_id: str) -> str:
    """A digest of what a template puts on a node. An upgrade that leaves it the same replaces none."""
    names = ("dns_nameserver", "http_proxy", "https_proxy", "no_proxy", "insecure_registry", "volume_driver")
    fields = [image_id, template.coe_version, template.docker_storage_driver, template.labels]
    text = json.dumps([*fields, *(getattr(template, name) for name in names)], sort_keys=True)
    return hashlib.sha256(text.encode()).hexdigest()[:10]
