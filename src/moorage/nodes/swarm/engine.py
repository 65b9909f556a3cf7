"""Docker's swarm mode. Managers and workers are alike until Moorage calls their APIs to give them their roles."""

from dataclasses import replace

from moorage.model.cluster import NodeGroup
from moorage.model.credentials import Authority
from moorage.model.observation import Machine, Observation
from moorage.nodes.description import Description, NodeFacts, Process
from moorage.nodes.engine import Engine
from moorage.nodes.infrastructure import Infrastructure, Node
from moorage.nodes.swarm.membership import Membership, observe
from moorage.nodes.swarm.view import SwarmView
from moorage.pki import certificates

COES = ("swarm", "swarm-mode")
"""Magnum had both names. Here they mean the same."""
API_PORT = 2376
SOCKET = "/run/docker.sock"
DAEMON = "dockerd"
CONFIGURATION = "/etc/docker/daemon.json"
_PID_FILE = "/run/docker.pid"


class Swarm(Engine):
    scheme = "tcp"
    data_folder = "/var/lib/docker"
    # Services get Docker's overlay networks, so Magnum's default for Swarm and our own default both mean nothing.
    network_drivers = ("docker", "flannel")

    def describe_node(self, facts: NodeFacts) -> Description:
        node, options = Description(facts), facts.options
        node.secrets_folder = f"{facts.root}/etc/docker/pki"
        # Only a manager is ever behind the API's address.
        aliases = facts.api_aliases if facts.is_master else ()
        hosts = dict.fromkeys((facts.name, facts.address, facts.external_address, "127.0.0.1", "localhost", *aliases))
        # Docker obeys any client certificate of the CA, so a node's own must be good for serving alone.
        ca = facts.keys.authorities[Authority.KUBERNETES]
        pair = certificates.issue(ca, facts.name, serves=hosts, serves_only=True, lifetime=facts.certificate_lifetime)
        # Docker cannot give a registry a second address, so images must be named by the one that nodes call.
        registry = options.registry_address or options.insecure_registry
        settings = {
            "hosts": [f"unix://{SOCKET}", f"tcp://0.0.0.0:{facts.ports.api}"],
            "pidfile": _PID_FILE,
            "tlsverify": True,
            "tlscacert": node.secret("ca.crt", facts.keys.trusted[Authority.KUBERNETES]),
            "tlscert": node.secret("server.crt", pair.certificate),
            "tlskey": node.secret("server.key", pair.key),
            "labels": [f"moorage.nodegroup={facts.nodegroup}", f"moorage.role={facts.role}"],
            "insecure-registries": [registry] if registry else [],
        }
        path = node.file(CONFIGURATION, node.config(DAEMON, settings))
        # A swarm knows a node by its host name.
        node.public_files.add(node.file("/etc/hostname", f"{facts.name}\n"))
        node.masked += ["docker.service", "docker.socket"]
        node.processes.append(
            Process(
                name=DAEMON,
                argv=node.command(DAEMON, {"config-file": path}, from_system=True),
                # Told that it is in a container, Docker loads no AppArmor profile into the host's kernel.
                env={
                    **options.proxy_env,
                    **({} if facts.systemd and not options.shares_kernel else {"container": "moorage"}),
                },
                after=facts.runtime_after,
                probe=("path", SOCKET),
                stale_files=(_PID_FILE, SOCKET),
            )
        )
        return node

    def inspect(self, infrastructure: Infrastructure, seen: Observation, /) -> Observation:
        managers = [node.name for node in infrastructure.masters()]
        running = sum(machine.running for machine in seen.machines if machine.name in managers)
        # Without a quorum, a manager holds a question until it times out.
        has_quorum = 2 * running > len(managers)
        view = observe(infrastructure) if has_quorum else SwarmView(error=f"{running} of {len(managers)} are running")
        groups = infrastructure.target.cluster.nodegroups
        outside = [node.name for group in groups for node in _outside(infrastructure, group, view)]

        def judged(machine: Machine) -> Machine:
            machine = replace(machine, registers=False, version=machine.version or view.version(machine.name))
            if not machine.running or machine.fault or machine.waiting_for:
                return machine
            return replace(machine, running=machine.name not in outside, waiting_for=view.waiting_for(machine.name))

        version = next(filter(None, map(view.version, managers)), None)
        serves = seen.infrastructure_ready and managers
        return replace(
            seen,
            has_kubernetes=False,
            machines=tuple(map(judged, seen.machines)),
            waiting_for=seen.waiting_for or (self._obstacle(infrastructure, view) if serves else None),
            coe_version=seen.coe_version or version,
            container_version=seen.container_version or version,
        )

    def join(self, infrastructure: Infrastructure, group: NodeGroup, node: Node, /) -> None:
        Membership(infrastructure, node).join(as_manager=group.is_master)

    def enrol(self, infrastructure: Infrastructure, group: NodeGroup, /) -> None:
        for node in reversed(_outside(infrastructure, group, observe(infrastructure))):
            self.join(infrastructure, group, node)

    def drain(self, infrastructure: Infrastructure, group: NodeGroup, node: Node, /) -> None:
        membership = Membership(infrastructure, node, others_only=False)
        if group.is_master:
            membership.wait_until_spare()
        membership.drain()

    def leave(self, infrastructure: Infrastructure, group: NodeGroup, node: Node, /) -> None:
        Membership(infrastructure, node).leave()

    def release(self, infrastructure: Infrastructure, group: NodeGroup, node: Node, /) -> None:
        if node.booted and infrastructure.masters(but=node):
            super().release(infrastructure, group, node)

    def _obstacle(self, infrastructure: Infrastructure, view: SwarmView) -> str | None:
        """Moorage calls each node at an address of its own, which says nothing of the one that users call."""
        if view.error:
            return view.waiting_for("")
        is_outside = any(node.external_address != node.address for node in infrastructure.masters())
        if is_outside and infrastructure.api_host == infrastructure.inner_api_host:
            return None  # The API's address is private, so Moorage cannot call it.
        return self._api_obstacle(infrastructure, "/_ping")


def _outside(infrastructure: Infrastructure, group: NodeGroup, view: SwarmView) -> list[Node]:
    """Those that can join now. While no manager answers for a swarm, only a manager can, by founding it."""
    nodes = infrastructure.booted(group) if group.is_master or not view.error else []
    return [node for node in nodes if not view.named(node.name) and infrastructure.docker(node).is_alone()]
