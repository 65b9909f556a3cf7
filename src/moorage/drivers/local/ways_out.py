"""How a template's registry, proxies and name servers look from inside a cluster.

A node's loopback is its own. So a registry or proxy on the host's loopback is reached at an alias,
where the hub relays that one port; the host's other loopback ports stay out of reach.
"""

import re
from urllib.parse import urlsplit

from moorage.drivers.kubernetes.description import DOMAIN, POD_RANGE, SERVICE_RANGE
from moorage.drivers.local import offer
from moorage.drivers.local.layout import HOST_ALIAS, NODE_RANGE
from moorage.model.template import TemplateSpec

PRIVATE_RANGES = (POD_RANGE, SERVICE_RANGE, NODE_RANGE)
# slirp4netns passes queries for this address to the host's own resolver.
_HOST_RESOLVER = "10.0.2.3"
# What users of QEMU and slirp4netns know the host as.
_SLIRP_HOST = "10.0.2.2"


def host_ports(template: TemplateSpec) -> list[tuple[str, int]]:
    """The host's loopback addresses that the hub must relay."""
    wanted = list(offer.proxy_addresses(template).values())
    if registry := offer.registry_address(template):
        wanted.append((registry[0], registry[1] or 80))
    by_port = {port: host.replace(_SLIRP_HOST, "127.0.0.1") for host, port in wanted if _is_host(host)}
    return [(host, port) for port, host in by_port.items()]


def nameservers(template: TemplateSpec, *, egress: bool) -> list[str]:
    return [str(server) for server in offer.nameservers(template)] or [_HOST_RESOLVER] * egress


def registry_files(template: TemplateSpec, folder: str) -> dict[str, str]:
    """containerd's hosts.toml: try TLS without checking the certificate, and plain HTTP."""
    registry = offer.registry_address(template)
    if registry is None:
        return {}
    host, port = registry[0], f":{registry[1]}" if registry[1] else ""
    seen_as = (HOST_ALIAS if _is_host(host) else host) + port
    return {
        f"{folder}/{host}{port}/hosts.toml": (
            f'server = "http://{seen_as}"\n'
            f'[host."https://{seen_as}"]\ncapabilities = ["pull", "resolve"]\nskip_verify = true\n'
        )
    }


def insecure_registries(template: TemplateSpec) -> list[str]:
    """For dockerd, which cannot give a registry a second address: images must be named by the alias."""
    registry = offer.registry_address(template)
    if registry is None:
        return []
    return [(HOST_ALIAS if _is_host(registry[0]) else registry[0]) + (f":{registry[1]}" if registry[1] else "")]


def proxy_environment(template: TemplateSpec) -> dict[str, str]:
    variables = {}
    for name, (host, port) in offer.proxy_addresses(template).items():
        url: str = getattr(template, name)
        if _is_host(host):
            parts = urlsplit(url if "://" in url else f"http://{url}")
            user, at, _ = parts.netloc.rpartition("@")
            url = parts._replace(netloc=f"{user}{at}{HOST_ALIAS}:{port}").geturl()
        variables[name.upper()] = url
    if variables:
        variables["NO_PROXY"] = ",".join(filter(None, (template.no_proxy, *PRIVATE_RANGES, ".svc", f".{DOMAIN}")))
    return variables


def _is_host(host: str) -> bool:
    return host in ("localhost", "::1", _SLIRP_HOST) or bool(re.fullmatch(r"127(\.\d+){3}", host))
