"""How a template's registry, proxies and name servers look from inside a cluster.

A node's loopback is its own. So a registry or proxy on the host's loopback is called at an alias,
where the hub relays that one port; the host's other loopback ports stay closed.
"""

import re
from dataclasses import replace
from itertools import chain
from urllib.parse import urlsplit

from moorage.drivers.local import catalog
from moorage.drivers.local.layout import HOST_ALIAS, NODE_RANGE
from moorage.model import shaping
from moorage.model.target import Target
from moorage.model.template import TemplateSpec
from moorage.nodes.description import POD_RANGE, NodeOptions, proxy_environment
from moorage.nodes.settings import NodeSettings

# slirp4netns passes queries for this address to the host's resolver, but cannot find it everywhere.
_SLIRP_RESOLVER = "10.0.2.3"
# What users of QEMU and slirp4netns know the host as.
_SLIRP_HOST = "10.0.2.2"


def host_ports(target: Target) -> list[tuple[str, int]]:
    """The host's loopback addresses that the hub must relay."""
    settings = NodeSettings.of({key: target.cluster.labels.get(key, "") for key in shaping.REGISTRIES})
    urls = [*(f"http://{name}" for name in settings.insecure_registries), *chain(*settings.mirrors.values())]
    needed = [_address(url) for url in urls]
    for template in map(target.template_of, target.cluster.nodegroups):
        needed += catalog.proxy_addresses(template).values()
        if registry := catalog.registry_address(template):
            needed.append((registry[0], registry[1] or 80))
    by_port = {port: host.replace(_SLIRP_HOST, "127.0.0.1") for host, port in needed if _is_host(host)}
    return [(host, port) for port, host in by_port.items()]


def nameservers(template: TemplateSpec, *, egress: bool, hub_relays: bool = True) -> list[str]:
    hosts = HOST_ALIAS if hub_relays else _SLIRP_RESOLVER
    return [str(server) for server in catalog.nameservers(template)] or [hosts] * egress


def from_inside(settings: NodeSettings) -> NodeSettings:
    def seen(url: str) -> str:
        return _proxy_url(url, *_address(url))

    insecure = {name: seen(f"http://{name}").removeprefix("http://") for name in settings.insecure_registries}
    mirrors = {name: tuple(map(seen, urls)) for name, urls in settings.mirrors.items()}
    return replace(settings, insecure_registries=insecure, mirrors=mirrors)


def node_options(template: TemplateSpec) -> NodeOptions:
    proxies = {name: _proxy_url(getattr(template, name), *at) for name, at in catalog.proxy_addresses(template).items()}
    direct = (template.no_proxy, POD_RANGE, NODE_RANGE)
    env = proxy_environment(proxies.get("http_proxy"), proxies.get("https_proxy"), *direct)
    if (registry := catalog.registry_address(template)) is None:
        return NodeOptions(proxy_env=env)
    host, port = registry[0], f":{registry[1]}" if registry[1] else ""
    address = (HOST_ALIAS if _is_host(host) else host) + port
    return NodeOptions(proxy_env=env, insecure_registry=host + port, registry_address=address)


def _address(url: str) -> tuple[str, int]:
    parts = urlsplit(url)
    return str(parts.hostname), parts.port or (443 if parts.scheme == "https" else 80)


def _proxy_url(url: str, host: str, port: int) -> str:
    if not _is_host(host):
        return url
    parts = urlsplit(url if "://" in url else f"http://{url}")
    user, at, _ = parts.netloc.rpartition("@")
    return parts._replace(netloc=f"{user}{at}{HOST_ALIAS}:{port}").geturl()


def _is_host(host: str) -> bool:
    return host in ("localhost", "::1", _SLIRP_HOST) or bool(re.fullmatch(r"127(\.\d+){3}", host))
