"""Mesos 1.9 or later, built with SSL, and ZooKeeper: both come from the image.

Written from Mesos's documentation (configuration, ssl, high-availability, maintenance, operator-http-api).
"""

import time
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import httpx2

from moorage.drivers.heat.boot import Boot
from moorage.drivers.heat.engines.base import Engine, NewNode, Site
from moorage.drivers.heat.inventory import Server
from moorage.drivers.kubernetes.description import Process
from moorage.model.cluster import NodeGroup
from moorage.model.credentials import Authority
from moorage.model.errors import UnavailableError
from moorage.model.node_settings import label_value
from moorage.model.observation import Machine, Observation
from moorage.pki import certificates

_ZOOKEEPER_PORT, _AGENT_PORT = 2181, 5051
_ZOOKEEPER_DATA, _ZOOKEEPER_SETTINGS = "/var/lib/moorage/zookeeper", "/etc/moorage/zoo.cfg"
_DRAIN_SECONDS = 30


class Mesos(Engine):
    data_folder = "/var/lib/mesos"
    # ZooKeeper's ensemble, and every node's --zk, name the first masters' addresses for good.
    replaces_masters = False
    # Tasks use their agent's network, so Magnum's default for Mesos and our own default both mean nothing.
    network_drivers = ("docker", "flannel")

    def describe(self, site: Site, node: NewNode) -> Boot:
        files, tls = _tls(site, node)
        zookeeper = f"zk://{','.join(f'{address}:{_ZOOKEEPER_PORT}' for address in node.masters.values())}/mesos"
        if node.group.is_master:
            files |= _zookeeper_files(node)
            processes = [_zookeeper(node), _master(site, node, zookeeper, tls)]
        else:
            processes = [_agent(node, zookeeper, tls)]
        packaged = ("zookeeper.service", "mesos-master.service", "mesos-slave.service", "mesos-agent.service")
        return Boot(files=files, processes=processes, masked=packaged)

    def inspect(self, site: Site, seen: Observation) -> Observation:
        masters = site.target.cluster.masters.name
        if not any(item.nodegroup == masters and not item.waiting_for for item in seen.machines):
            return seen
        try:
            agents, lack = _agents(site), None
        except UnavailableError as error:
            agents, lack = {}, f"a leading Mesos master ({error})"

        def judged(machine: Machine) -> Machine:
            if machine.waiting_for or machine.fault:
                return machine
            agent = agents.get(machine.name, {})
            absent = machine.nodegroup != masters and not agent.get("active")
            return replace(machine, waiting_for=lack or ("the Mesos agent to register" if absent else None))

        versions = sorted(item["version"] for item in agents.values() if item.get("version"))
        return replace(
            seen, machines=tuple(map(judged, seen.machines)), coe_version=next(iter(versions), seen.coe_version)
        )

    def release(self, site: Site, group: NodeGroup, server: Server) -> None:
        """Frameworks are told that its tasks have ended, and start them elsewhere."""
        if group.is_master or (agent := _agents(site).get(server.name)) is None:
            return
        identity = {"agent_id": {"value": agent["id"]}}
        if agent["active"] and "drain_info" not in agent:
            _call(site, "/api/v1", {"type": "DRAIN_AGENT", "drain_agent": identity})
        for _ in range(_DRAIN_SECONDS):
            agent = _agents(site).get(server.name)
            if not (agent and agent["active"]) or agent.get("drain_info", {}).get("state") == "DRAINED":
                _call(site, "/api/v1", {"type": "MARK_AGENT_GONE", "mark_agent_gone": identity})
                return
            site.target.progress(f"Draining {server.name}", 0, 0)
            time.sleep(1)
        raise UnavailableError(f"{server.name} still runs tasks")


def _tls(site: Site, node: NewNode) -> tuple[dict[str, str], dict[str, str]]:
    keys = site.target.keys_of(node.group)
    hosts = [node.name, node.address, node.external_address]
    hosts += [site.api_host, site.inner_api_host] if node.group.is_master else []
    pair = certificates.issue(
        keys.authorities[Authority.KUBERNETES],
        node.name,
        serves=dict.fromkeys(hosts),
        lifetime=site.target.certificate_lifetime,
    )
    contents = {"CA": keys.trusted[Authority.KUBERNETES], "CERT": pair.certificate, "KEY": pair.key}
    paths = {kind: f"/etc/moorage/pki/{kind.lower()}.pem" for kind in contents}
    settings = {
        **{f"{kind}_FILE": path for kind, path in paths.items()},
        "ENABLED": "true",
        "REQUIRE_CLIENT_CERT": "true",
        "VERIFY_SERVER_CERT": "true",
        "VERIFY_IPADD": "true",
        "HOSTNAME_VALIDATION_SCHEME": "openssl",
        # The default ciphers all need an RSA or DSA key.
        "CIPHERS": "ECDHE-ECDSA-AES128-GCM-SHA256:ECDHE-ECDSA-AES256-GCM-SHA384",
        # Executors have no certificate. An agent's port is closed to everything outside the cluster.
        "SUPPORT_DOWNGRADE": str(not node.group.is_master).lower(),
    }
    files = {paths[kind]: text for kind, text in contents.items()}
    return files, {f"LIBPROCESS_SSL_{name}": value for name, value in settings.items()}


def _zookeeper_files(node: NewNode) -> dict[str, str]:
    addresses = list(node.masters.values())
    lines = ["tickTime=2000", "initLimit=10", "syncLimit=5", f"dataDir={_ZOOKEEPER_DATA}"]
    lines += [f"clientPort={_ZOOKEEPER_PORT}", "admin.enableServer=false", "autopurge.purgeInterval=24"]
    lines += [f"server.{number}={address}:2888:3888" for number, address in enumerate(addresses, 1)]
    return {
        _ZOOKEEPER_SETTINGS: "\n".join(lines) + "\n",
        f"{_ZOOKEEPER_DATA}/myid": f"{addresses.index(node.address) + 1}\n",
    }


def _zookeeper(node: NewNode) -> Process:
    argv = ("/usr/share/zookeeper/bin/zkServer.sh", "start-foreground", _ZOOKEEPER_SETTINGS)
    return Process(name="zookeeper", argv=argv, probe=("tcp", f"{node.address}:{_ZOOKEEPER_PORT}"))


def _master(site: Site, node: NewNode, zookeeper: str, tls: Mapping[str, str]) -> Process:
    flags = {
        "zk": zookeeper,
        "quorum": len(node.masters) // 2 + 1,
        "cluster": label_value(site.target.cluster.name),
        "ip": "0.0.0.0",
        "advertise_ip": node.address,
        "port": site.api_port,
        # A master that does not lead sends clients to this name of the one that does.
        "hostname": node.external_address,
    }
    after, probe = ("zookeeper", *node.after), f"{node.address}:{site.api_port}"
    return Process(
        name="mesos-master", argv=_command("mesos-master", flags), env=tls, after=after, probe=("tcp", probe)
    )


def _agent(node: NewNode, zookeeper: str, tls: Mapping[str, str]) -> Process:
    flags = {
        "master": zookeeper,
        "ip": node.address,
        "port": _AGENT_PORT,
        "hostname": node.external_address,
        "attributes": f"nodegroup:{label_value(node.group.name)}",
        "containerizers": "mesos",
        "image_providers": "docker",
        "isolation": "cgroups/cpu,cgroups/mem,filesystem/linux,docker/runtime",
    }
    env, probe = {**tls, **node.proxies(*node.masters.values())}, f"{node.address}:{_AGENT_PORT}"
    return Process(
        name="mesos-agent", argv=_command("mesos-agent", flags), env=env, after=node.after, probe=("tcp", probe)
    )


def _command(program: str, flags: Mapping[str, object]) -> tuple[str, ...]:
    return (
        "/usr/bin/env",
        program,
        f"--work_dir={Mesos.data_folder}",
        *(f"--{name}={value}" for name, value in flags.items()),
    )


def _agents(site: Site) -> dict[str, Any]:
    """By their machines' names. One that has registered again is there twice, for a while."""
    try:
        listed = sorted(_call(site, "/master/slaves").json()["slaves"], key=lambda item: item["active"])
        names = {
            item.external_address: item.name
            for group in site.target.cluster.workers
            for item in site.inventory.servers(group)
        }
        return {names[item["hostname"]]: item for item in listed if item["hostname"] in names}
    except (ValueError, KeyError, TypeError):
        raise UnavailableError("its answer is no list of agents") from None


def _call(site: Site, path: str, body: object = None) -> httpx2.Response:
    """The leader's own address may be out of our reach, so a redirect is met by asking the load balancer again."""
    url, tls = f"https://{site.api_host}:{site.api_port}{path}", site.tls()
    for _ in range(4 * site.target.cluster.master_count):
        try:
            reply = httpx2.request("POST" if body else "GET", url, json=body, verify=tls, timeout=5, trust_env=False)
        except httpx2.HTTPError as error:
            raise UnavailableError(f"{url} does not answer: {error}") from None
        if reply.is_success:
            return reply
        if not reply.is_redirect:
            break
    raise UnavailableError(f"{url} answered {reply.status_code}: {reply.text[:200]}".removesuffix(": "))
