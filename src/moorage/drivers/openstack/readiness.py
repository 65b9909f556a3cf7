"""What a cloud lacks for clusters, as Moorage's own account sees it."""

from collections.abc import Callable, Collection, Iterator
from functools import partial
from typing import Any

from moorage.drivers.contract import Finding, MoorageError
from moorage.drivers.openstack.connections import Cloud, Connection
from moorage.drivers.openstack.offer import OVN, Offer

MASTER_CPUS, MASTER_RAM_MB = 2, 1700
# By service: where a new project's quotas are, and what one master and one worker take while one is replaced.
_QUOTAS = {
    "compute": (
        "/os-quota-sets/{project}/defaults",
        {"instances": 3, "cores": 3 * MASTER_CPUS, "ram": 3 * MASTER_RAM_MB, "server_groups": 1},
    ),
    "network": (
        "/quotas/{project}/default",
        {"network": 1, "subnet": 1, "router": 1, "floatingip": 1, "port": 6, "security_group": 3},
    ),
    "load-balancer": ("/lbaas/quotas/default", {"load_balancer": 1}),
}


def diagnose(cloud: Cloud, systems: Collection[str]) -> list[Finding]:
    """`systems` are the values of os_distro that the driver boots."""
    checks: dict[str, Callable[[Connection], Iterator[Finding]]] = {
        "services": _services,
        "external networks": _networks,
        "images": partial(_images, systems=systems),
        "flavors": _flavors,
        "quotas": _quotas,
    }
    findings: list[Finding] = []
    for subject, check in checks.items():
        try:
            with cloud.as_service() as connection:
                findings += check(connection)
        except MoorageError as error:
            findings.append(Finding(subject, "problem", str(error)))
    return findings


def _services(connection: Connection) -> Iterator[Finding]:
    offer = Offer.of(connection).with_shares(connection)
    yield Finding("Nova", "ok" if offer.compute_zones else "problem", f"Zones: {_listed(offer.compute_zones)}")
    if offer.balancer_providers is None:
        yield Finding("Octavia", "warning", "Missing, so Services get no load balancers, and clusters have one master")
    else:
        chosen = offer.balancer_provider(None)
        limit = ", which cannot limit the API to allowed ranges" if chosen == OVN else ""
        yield Finding("Octavia", "ok", f"Providers: {_listed(offer.balancer_providers)}. Clusters use {chosen}{limit}")
    if offer.volume_types is None:
        yield Finding("Cinder", "warning", "Missing, so there are no boot volumes and no PersistentVolumes")
    else:
        zones = "" if offer.zones_match else ". Its zones are not Nova's, so volumes go in its default zone"
        yield Finding("Cinder", "ok", f"Volume types: {_listed(offer.volume_types)}{zones}")
    if offer.share_types is not None:
        yield Finding("Manila", "ok", f"Share types: {_listed(offer.share_types)}")


def _networks(connection: Connection) -> Iterator[Finding]:
    names = [item.name or item.id for item in connection.network.networks(is_router_external=True)]
    choice = ". Each template must name one in external_network_id" if len(names) > 1 else ""
    yield Finding("external networks", "ok" if names else "problem", _listed(names) + choice)


def _images(connection: Connection, systems: Collection[str]) -> Iterator[Finding]:
    bootable = [
        item
        for item in connection.image.images()
        if item.status == "active" and (item.os_distro or "").lower() in systems
    ]
    usable = [item.name or item.id for item in bootable if (item.properties or {}).get("kube_version")]
    if usable:
        yield Finding("images", "ok", _listed(usable))
    elif bootable:
        yield Finding("images", "warning", "None has the property kube_version, so templates need the label kube_tag")
    else:
        yield Finding("images", "problem", f"No active image has an os_distro of {' or '.join(sorted(systems))}")


def _flavors(connection: Connection) -> Iterator[Finding]:
    large = [item for item in connection.compute.flavors() if item.vcpus >= MASTER_CPUS and item.ram >= MASTER_RAM_MB]
    if not large:
        yield Finding("flavors", "problem", f"None has the {MASTER_CPUS} CPUs and {MASTER_RAM_MB} MB of a master")
    elif not any(item.disk for item in large):
        yield Finding("flavors", "warning", "None for a master has a disk, so clusters need the label boot_volume_size")
    else:
        yield Finding("flavors", "ok", f"For masters: {_listed([item.name for item in large if item.disk])}")


def _quotas(connection: Connection) -> Iterator[Finding]:
    short: list[str] = []
    for service, (path, needs) in _QUOTAS.items():
        if connection.has_service(service):
            proxy: Any = getattr(connection, service.replace("-", "_"))
            (limits,) = proxy.get(path.format(project=connection.current_project_id), raise_exc=True).json().values()
            low = (name for name, need in needs.items() if limits.get(name) in range(need))
            short += [f"{name} is {limits[name]} and should be {needs[name]}" for name in low]
    if short:
        yield Finding("quotas", "warning", f"The defaults have no room for the smallest cluster: {', '.join(short)}")
    else:
        yield Finding("quotas", "ok", "The defaults have room for the smallest cluster, and for its upgrade")


def _listed(names: Collection[str], most: int = 8) -> str:
    more = f" and {len(names) - most} more" if len(names) > most else ""
    return ", ".join(sorted(names)[:most]) + more if names else "None"
