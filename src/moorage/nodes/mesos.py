"""Mesos 1.9 or later, built with SSL, and ZooKeeper: both come from the image.

Written from Mesos's documentation (configuration, ssl, high-availability, maintenance, operator-http-api).
"""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import httpx2

from moorage.model import versions
from moorage.model.cluster import NodeGroup
from moorage.model.errors import UnavailableError
from moorage.model.node_settings import label_value
from moorage.model.observation import Machine, Observation
from moorage.nodes.description import Description, NodeFacts, Process
from moorage.nodes.engine import Engine
from moorage.nodes.infrastructure import Infrastructure, Node
from moorage.nodes.render.systemd import script

_ZOOKEEPER_PORT, _AGENT_PORT = 2181, 5051
_ZOOKEEPER_DATA = "/var/lib/moorage/zookeeper"
_CGROUP_V1 = Process(
    name="cgroup-v1", argv=script("cgroup-v1", "/sys/fs/cgroup", "/etc/default/grub.d/90-moorage.cfg"), once=True
)


class Mesos(Engine):
    data_folder = "/var/lib/mesos"
    # ZooKeeper's ensemble, and every node's --zk, name the first masters' addresses for good.
    replaces_masters = False
    # Tasks use their agent's network, so Magnum's default for Mesos and our own default both mean nothing.
    network_drivers = ("docker", "flannel")

    def describe_node(self, facts: NodeFacts) -> Description:
        node = Description(facts)
        node.secrets_folder = "/etc/moorage/pki"
        node.masked += ["zookeeper.service", "mesos-master.service", "mesos-slave.service", "mesos-agent.service"]
        zookeeper = f"zk://{','.join(f'{address}:{_ZOOKEEPER_PORT}' for address in facts.masters.values())}/mesos"
        node.processes += [_zookeeper(node), _master(node, zookeeper)] if facts.is_master else [_agent(node, zookeeper)]
        if not facts.is_master:
            node.run_before(_CGROUP_V1, "mesos-agent")
        return node

    def inspect(self, infrastructure: Infrastructure, seen: Observation, /) -> Observation:
        masters = infrastructure.target.cluster.masters.name
        if not any(item.nodegroup == masters and not item.waiting_for for item in seen.machines):
            return seen
        try:
            agents, no_leader = _agents(infrastructure), None
        except UnavailableError as error:
            agents, no_leader = {}, f"a leading Mesos master ({error})"

        def judged(machine: Machine) -> Machine:
            if machine.waiting_for or machine.fault:
                return machine
            agent = agents.get(machine.name, {})
            absent = machine.nodegroup != masters and not agent.get("active")
            return replace(machine, waiting_for=no_leader or ("the Mesos agent to register" if absent else None))

        oldest = versions.oldest(item.get("version") for item in agents.values())
        return replace(seen, machines=tuple(map(judged, seen.machines)), coe_version=oldest or seen.coe_version)

    def leave(self, infrastructure: Infrastructure, group: NodeGroup, node: Node, /) -> None:
        """Frameworks are told that its tasks have ended, and start them elsewhere."""
        if group.is_master or (agent := _agents(infrastructure).get(node.name)) is None:
            return
        identity = {"agent_id": {"value": agent["id"]}}
        if agent["active"] and "drain_info" not in agent:
            _call(infrastructure, "/api/v1", {"type": "DRAIN_AGENT", "drain_agent": identity})
            agent = _agents(infrastructure).get(node.name)
        # The master deactivates an agent as its drain begins.
        if agent and agent.get("drain_info", {}).get("state", "" if agent["active"] else "DRAINED") != "DRAINED":
            raise UnavailableError(f"{node.name} still runs tasks")
        _call(infrastructure, "/api/v1", {"type": "MARK_AGENT_GONE", "mark_agent_gone": identity})


def _tls(node: Description) -> dict[str, str]:
    facts = node.facts
    hosts = (facts.name, facts.address, facts.external_address, *(facts.api_aliases if facts.is_master else ()))
    certificate, key = node.certificate("mesos", facts.name, serves=dict.fromkeys(hosts))
    settings = {
        "CA_FILE": node.ca(),
        "CERT_FILE": certificate,
        "KEY_FILE": key,
        "ENABLED": "true",
        "REQUIRE_CLIENT_CERT": "true",
        "VERIFY_SERVER_CERT": "true",
        "VERIFY_IPADD": "true",
        "HOSTNAME_VALIDATION_SCHEME": "openssl",
        # The default ciphers all need an RSA or DSA key.
        "CIPHERS": "ECDHE-ECDSA-AES128-GCM-SHA256:ECDHE-ECDSA-AES256-GCM-SHA384",
        # Executors have no certificate. An agent's port is closed to everything outside the cluster.
        "SUPPORT_DOWNGRADE": str(not facts.is_master).lower(),
    }
    return {f"LIBPROCESS_SSL_{name}": value for name, value in settings.items()}


def _zookeeper(node: Description) -> Process:
    addresses = list(node.facts.masters.values())
    lines = ["tickTime=2000", "initLimit=10", "syncLimit=5", f"dataDir={_ZOOKEEPER_DATA}"]
    lines += [f"clientPort={_ZOOKEEPER_PORT}", "admin.enableServer=false", "autopurge.purgeInterval=24"]
    lines += [f"server.{number}={address}:2888:3888" for number, address in enumerate(addresses, 1)]
    node.file(f"{_ZOOKEEPER_DATA}/myid", f"{addresses.index(node.facts.address) + 1}\n")
    settings = node.file("/etc/moorage/zoo.cfg", "\n".join(lines) + "\n")
    argv = ("/usr/share/zookeeper/bin/zkServer.sh", "start-foreground", settings)
    return Process(name="zookeeper", argv=argv, probe=("tcp", f"{node.facts.address}:{_ZOOKEEPER_PORT}"))


def _master(node: Description, zookeeper: str) -> Process:
    facts = node.facts
    flags = {
        "zk": zookeeper,
        "quorum": len(facts.masters) // 2 + 1,
        "cluster": label_value(facts.cluster_name),
        "ip": "0.0.0.0",
        "advertise_ip": facts.address,
    }
    return _daemon(node, "mesos-master", facts.ports.api, flags, {}, "zookeeper")


def _agent(node: Description, zookeeper: str) -> Process:
    flags = {
        "master": zookeeper,
        "ip": node.facts.address,
        "attributes": f"nodegroup:{label_value(node.facts.nodegroup)}",
        "containerizers": "mesos",
        "image_providers": "docker",
        "isolation": "cgroups/cpu,cgroups/mem,filesystem/linux,docker/runtime",
    }
    return _daemon(node, "mesos-agent", _AGENT_PORT, flags, node.facts.options.proxy_env)


def _daemon(
    node: Description, name: str, port: int, flags: Mapping[str, object], env: Mapping[str, str], *after: str
) -> Process:
    # A master that does not lead sends clients to the `hostname` of the one that does.
    shared = {"work_dir": Mesos.data_folder, "port": port, "hostname": node.facts.external_address}
    return Process(
        name=name,
        argv=node.command(name, {**shared, **flags}, from_system=True),
        env={**_tls(node), **env},
        after=(*after, *node.facts.runtime_after),
        probe=("tcp", f"{node.facts.address}:{port}"),
    )


def _agents(infrastructure: Infrastructure) -> dict[str, Any]:
    """By their machines' names. One that has registered again is there twice, for a while."""
    try:
        listed = sorted(_call(infrastructure, "/master/slaves").json()["slaves"], key=lambda item: item["active"])
        nodes = (node for group in infrastructure.target.cluster.workers for node in infrastructure.nodes(group))
        names = {node.external_address: node.name for node in nodes}
        return {names[item["hostname"]]: item for item in listed if item["hostname"] in names}
    except (ValueError, KeyError, TypeError):
        raise UnavailableError("its answer is no list of agents") from None


def _call(infrastructure: Infrastructure, path: str, body: object = None) -> httpx2.Response:
    """The leader's own address may be unreachable, so a redirect is met by asking the load balancer again."""
    url, tls = infrastructure.api_url + path, infrastructure.tls
    for _ in range(4 * infrastructure.target.cluster.master_count):
        try:
            reply = httpx2.request("POST" if body else "GET", url, json=body, verify=tls, timeout=5, trust_env=False)
        except httpx2.HTTPError as error:
            raise UnavailableError(f"{url} does not answer: {error}") from None
        if reply.is_success:
            return reply
        if not reply.is_redirect:
            break
    raise UnavailableError(f"{url} answered {reply.status_code}: {reply.text[:200]}".removesuffix(": "))
