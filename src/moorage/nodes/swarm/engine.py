"""Docker's swarm mode. Managers and workers are alike until Moorage calls their APIs to give them their roles."""

from dataclasses import replace

from moorage.model.cluster import NodeGroup
from moorage.model.credentials import Authority
from moorage.model.observation import Machine, Observation
from moorage.nodes.description import Description, NodeFacts, Process
from moorage.nodes.engine import Engine
from moorage.nodes.infrastructure import Infrastructure, Node
from moorage.nodes.retry import NotReadyError
from moorage.nodes.swarm.docker import Docker
from moorage.nodes.swarm.membership import Member, Membership
from moorage.nodes.swarm.view import SwarmView
from moorage.pki import certificates

COES = ("swarm", "swarm-mode")
"""Magnum had both names. Here they mean the same."""
API_PORT = 2376
SOCKET = "/run/docker.sock"
DAEMON = "dockerd"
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
        # Docker cannot give a registry a second address, so images must be named by the one that nodes reach.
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
        path = node.file("/etc/docker/daemon.json", node.config(DAEMON, settings))
        # A swarm knows a node by its host name.
        node.public_files.add(node.file("/etc/hostname", f"{facts.name}\n"))
        node.masked += ["docker.service", "docker.socket"]
        node.processes.append(
            Process(
                name=DAEMON,
                argv=node.command(DAEMON, {"config-file": path}, from_system=True),
                # Told that it is in a container, Docker loads no AppArmor profile into the host's kernel.
                env={**options.proxy_env, **({} if facts.systemd else {"container": "moorage"})},
                after=facts.runtime_after,
                probe=("path", SOCKET),
                stale_files=(_PID_FILE, SOCKET),
            )
        )
        return node

    def inspect(self, infrastructure: Infrastructure, seen: Observation, /) -> Observation:
        members = _members(infrastructure)
        managers = [member.name for member in members if member.is_manager]
        running = sum(machine.running for machine in seen.machines if machine.name in managers)
        # Without a quorum, a manager holds a question until it times out.
        if 2 * running > len(managers):
            view = Membership(members, infrastructure.target.progress).observe()
        else:
            view = SwarmView(error=f"{running} of {len(managers)} are running")
        outside = _outside(members, view)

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
            waiting_for=seen.waiting_for or (self._api_obstacle(infrastructure, view) if serves else None),
            coe_version=seen.coe_version or version,
            container_version=seen.container_version or version,
        )

    def join(self, infrastructure: Infrastructure, group: NodeGroup, node: Node, /) -> None:
        _membership(infrastructure, group, node).join(node.name)

    def enrol(self, infrastructure: Infrastructure, group: NodeGroup, /) -> None:
        members = _members(infrastructure)
        outside = _outside(members, Membership(members, infrastructure.target.progress).observe())
        for node in infrastructure.nodes(group):
            if node.name in outside:
                self.join(infrastructure, group, node)

    def drain(self, infrastructure: Infrastructure, group: NodeGroup, node: Node, /) -> None:
        swarm = _membership(infrastructure, group, node)
        if group.is_master:
            swarm.wait_until_spare(node.name)
        swarm.drain(node.name)

    def leave(self, infrastructure: Infrastructure, group: NodeGroup, node: Node, /) -> None:
        _membership(infrastructure, group, node).leave(node.name)

    def release(self, infrastructure: Infrastructure, group: NodeGroup, node: Node, /) -> None:
        if node.booted and any(item.is_manager and item.name != node.name for item in _members(infrastructure)):
            super().release(infrastructure, group, node)

    def _api_obstacle(self, infrastructure: Infrastructure, view: SwarmView) -> str | None:
        """Moorage calls each node at an address of its own, which says nothing of the one that users call."""
        if view.error:
            return view.waiting_for("")
        try:
            Docker(url=infrastructure.api_url, tls=infrastructure.tls).ping()
        except NotReadyError as error:
            return f"the API to answer at {self.api_address(infrastructure)} ({error})"
        return None


def _members(infrastructure: Infrastructure) -> list[Member]:
    """Those that have booted. In each group the newest is first, since a rollout replaces it last."""
    return [
        _member(infrastructure, group, node)
        for group in infrastructure.target.cluster.nodegroups
        for node in reversed(infrastructure.nodes(group))
        if node.booted
    ]


def _member(infrastructure: Infrastructure, group: NodeGroup, node: Node) -> Member:
    return Member(name=node.name, address=node.address, is_manager=group.is_master, docker=infrastructure.docker(node))


def _membership(infrastructure: Infrastructure, group: NodeGroup, node: Node) -> Membership:
    others = [member for member in _members(infrastructure) if member.name != node.name]
    return Membership([*others, _member(infrastructure, group, node)], infrastructure.target.progress)


def _outside(members: list[Member], view: SwarmView) -> list[str]:
    """Those that can join now. While no manager answers for a swarm, only a manager can, by founding it."""
    unknown = (item for item in members if not view.named(item.name) and (item.is_manager or not view.error))
    return [member.name for member in unknown if _is_alone(member)]


def _is_alone(member: Member) -> bool:
    try:
        return bool(member.docker.get("/info", seconds=2)["Swarm"]["LocalNodeState"] == "inactive")
    except NotReadyError:
        return False
