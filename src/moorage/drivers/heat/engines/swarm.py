"""Docker's swarm mode, from the image's own Docker. Moorage calls each node's API to take it in and out."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from moorage.drivers.contract import Target
from moorage.drivers.heat import discovery
from moorage.drivers.heat.boot import Boot
from moorage.drivers.heat.engines.base import METADATA_GUARD, Engine, NewNode, Site
from moorage.drivers.heat.inventory import Server
from moorage.drivers.swarm import description, engine, membership
from moorage.drivers.swarm.view import SwarmView
from moorage.model.cluster import NodeGroup
from moorage.model.observation import Machine, Observation


class Swarm(Engine):
    scheme = "tcp"
    data_folder = "/var/lib/docker"
    # Services get Docker's overlay networks, so Magnum's default for Swarm and our own default both mean nothing.
    network_drivers = ("docker", "flannel")

    def discover(self, target: Target, own_url: str | None, options: Mapping[str, Any]) -> dict[str, str]:
        """Swarm mode needs none. It is for an operator's template."""
        url_format = options["swarm_discovery_url"]
        url = own_url or (url_format and discovery.fill(url_format, "cluster_id", target.cluster.uuid))
        return {"discovery_url": url} if url else {}

    def describe(self, site: Site, node: NewNode) -> Boot:
        registry = node.parameters.get("insecure_registry")
        settings = {
            "hosts": [f"unix://{description.SOCKET}", f"tcp://0.0.0.0:{site.api_port}"],
            "insecure-registries": [registry] if registry else [],
        }
        facts = node.facts(site)
        # Only a manager is ever behind the API's address.
        aliases = facts.api_aliases if node.group.is_master else (node.external_address,)
        described = description.describe(
            replace(facts, api_host=node.address), also_serves=aliases, settings=settings, env=node.proxies()
        )
        # A swarm knows a node by its host name.
        described.file("/etc/hostname", f"{node.name}\n")
        (daemon,) = described.processes
        argv = ("/usr/bin/env", description.DAEMON, *daemon.argv[1:])
        return Boot(
            files=described.files,
            processes=[METADATA_GUARD, replace(daemon, argv=argv, after=(METADATA_GUARD.name, *node.after))],
            masked=("zincati.service", "docker.service", "docker.socket"),
            public_files=frozenset({"/etc/hostname"}),
        )

    def api_probe(self, site: Site, node: NewNode) -> tuple[str, str]:
        """Docker would log each bare connection to its port."""
        return "path", description.SOCKET

    def inspect(self, site: Site, seen: Observation) -> Observation:
        nodes = _nodes(site)
        view = membership.Swarm(nodes).observe()
        booted, due = {node.name for node in nodes}, _due(nodes, view)

        def judged(machine: Machine) -> Machine:
            if machine.name not in booted:
                return machine
            return replace(
                machine,
                running=machine.name not in due,
                version=view.version(machine.name),
                waiting_for=view.waiting_for(machine.name),
            )

        version = next((view.version(node.name) for node in nodes if node.is_manager), None)
        return replace(seen, machines=tuple(map(judged, seen.machines)), coe_version=version, container_version=version)

    def enrol(self, site: Site, group: NodeGroup) -> None:
        nodes = _nodes(site)
        swarm, own = (
            membership.Swarm(nodes, site.target.progress),
            {item.name for item in site.inventory.servers(group)},
        )
        for name in _due(nodes, swarm.observe()):
            if name in own:
                swarm.join(name)

    def release(self, site: Site, group: NodeGroup, server: Server) -> None:
        nodes = _nodes(site)
        if server.booted and any(node.is_manager and node.name != server.name for node in nodes):
            swarm = membership.Swarm(nodes, site.target.progress)
            swarm.wait_until_spare(server.name)
            swarm.drain(server.name)
            swarm.leave(server.name)


def _nodes(site: Site) -> list[membership.Node]:
    cluster, tls = site.target.cluster, engine.client_tls(site.target.keys)
    return [
        membership.Node(
            name=server.name,
            address=server.address,
            is_manager=group.is_master,
            engine=engine.Engine(url=f"https://{server.external_address}:{site.api_port}", tls=tls),
        )
        for group in (cluster.masters, *cluster.workers)
        for server in site.inventory.servers(group)
        if server.booted
    ]


def _due(nodes: list[membership.Node], view: SwarmView) -> list[str]:
    """Those that can join now. While no manager answers for a swarm, only a manager can, by founding it."""
    outside = (node for node in nodes if not view.named(node.name) and (node.is_manager or not view.error))
    return [node.name for node in outside if _is_alone(node)]


def _is_alone(node: membership.Node) -> bool:
    try:
        return bool(node.engine.get("/info")["Swarm"]["LocalNodeState"] == "inactive")
    except engine.EngineError:
        return False
