"""What a local cluster holds: CoreDNS, the default StorageClass, our own processes' rights, and what its labels add."""

import os
from collections.abc import Mapping

from moorage.binaries.catalog import DEFAULT_KUBERNETES
from moorage.binaries.resolver import Binaries, Progress
from moorage.drivers.local.layout import HUB_ADDRESS
from moorage.images import base_images
from moorage.model.labels import is_on
from moorage.nodes.description import Ports
from moorage.nodes.kubernetes import metrics_server, traefik
from moorage.nodes.kubernetes.addons import Object, dns, kubelet_api, role, rule, storage

AGENT_USER, HUB_USER = "moorage:volumes", "moorage:load-balancers"


def objects(*, masters: int, forward_dns: bool) -> list[Object]:
    """DNS comes first: it takes longest to start."""
    # The program comes from the node: unpacking an image of it would slow every create.
    program, api = "/opt/moorage/bin/coredns", (HUB_ADDRESS, Ports().api)
    names = dns(masters=masters, forward=forward_dns, image=base_images.BUSYBOX, api=api, program=program)
    for_policies = rule("", "pods", "namespaces"), rule("networking.k8s.io", "networkpolicies")
    for_the_hub = [
        rule("", "services"),
        rule("", "services/status", verbs="patch"),
        rule("", "events", verbs="create"),
        rule("discovery.k8s.io", "endpointslices"),
    ]
    hubs = role(HUB_USER, for_the_hub, {"kind": "User", "name": HUB_USER})
    return [*names, *storage(AGENT_USER, *for_policies), *hubs, kubelet_api()]


def labels_that_work(labels: Mapping[str, str], binaries: Binaries, *, egress: bool) -> dict[str, str]:
    """By label, the optional add-on that it would turn on here."""
    found = {}
    if labels.get("ingress_controller", "").strip().lower() in ("", traefik.NAME):
        found["ingress_controller"] = traefik.NAME
    if egress or own_program(metrics_server.NAME, binaries):
        found["metrics_server_enabled"] = metrics_server.NAME
    return found


def wanted(labels: Mapping[str, str], binaries: Binaries, *, egress: bool) -> frozenset[str]:
    asked = {
        "ingress_controller": labels.get("ingress_controller"),
        "metrics_server_enabled": is_on(labels, "metrics_server_enabled"),
    }
    possible = labels_that_work(labels, binaries, egress=egress) if any(asked.values()) else {}
    return frozenset(name for label, name in possible.items() if asked[label])


def optional(name: str, binaries: Binaries, progress: Progress) -> list[Object]:
    """Nodes see the cache and programs_dir at the host's own paths."""
    if name == metrics_server.NAME:
        return metrics_server.objects(own_program(metrics_server.NAME, binaries))
    # Browsers and curl look for *.localhost at this address.
    return traefik.objects(str(binaries.fetch([name], DEFAULT_KUBERNETES, progress)[name].path.resolve()), "127.0.0.1")


def own_program(name: str, binaries: Binaries) -> str | None:
    path = binaries.programs_dir and binaries.programs_dir / name
    return str(path.resolve()) if path and os.access(path, os.X_OK) else None
