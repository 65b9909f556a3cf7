"""How a template's registry, proxies and name servers look from inside a cluster.

A node's loopback is its own. So a registry or proxy on the host's loopback is called at an alias,
where the hub relays that one port; the host's other loopback ports stay closed.
"""

import re
from urllib.parse import urlsplit

from moorage.drivers.local import catalog
from moorage.drivers.local.layout import HOST_ALIAS, NODE_RANGE
from moorage.model.template import TemplateSpec
from moorage.nodes.description import POD_RANGE, NodeOptions, proxy_environment

# slirp4netns passes queries for this address to the host's own resolver.
_HOST_RESOLVER = "10.0.2.3"
# What users of QEMU and slirp4netns know the host as.
_SLIRP_HOST = "10.0.2.2"


def host_ports(template: TemplateSpec) -> list[tuple[str, int]]:
    """The host's loopback addresses that the hub must relay."""
    needed = list(catalog.proxy_addresses(template).values())
    if registry := catalog.registry_address(template):
        needed.append((registry[0], registry[1] or 80))
    by_port = {port: host.replace(_SLIRP_HOST, "127.0.0.1") for host, port in needed if _is_host(host)}
    return [(host, port) for port, host in by_port.items()]


def nameservers(template: TemplateSpec, *, egress: bool) -> list[str]:
    return [str(server) for server in catalog.nameservers(template)] or [_HOST_RESOLVER] * egress


def node_options(template: TemplateSpec) -> NodeOptions:
    proxies = {name: _proxy_url(getattr(template, name), *at) for name, at in catalog.proxy_addresses(template).items()}
    direct = (template.no_proxy, POD_RANGE, NODE_RANGE)
    env = proxy_environment(proxies.get("http_proxy"), proxies.get("https_proxy"), *direct)
    if (registry := catalog.registry_address(template)) is None:
        return NodeOptions(proxy_env=env)
    host, port = registry[0], f":{registry[1]}" if registry[1] else ""
    address = (HOST_ALIAS if _is_host(host) else host) + port
    return NodeOptions(proxy_env=env, insecure_registry=host + port, registry_address=address)


def _proxy_url(url: str, host: str, port: int) -> str:
    if not _is_host(host):
        return url
    parts = urlsplit(url if "://" in url else f"http://{url}")
    user, at, _ = parts.netloc.rpartition("@")
    return parts._replace(netloc=f"{user}{at}{HOST_ALIAS}:{port}").geturl()


def _is_host(host: str) -> bool:
    return host in ("localhost", "::1", _SLIRP_HOST) or bool(re.fullmatch(r"127(\.\d+){3}", host))
