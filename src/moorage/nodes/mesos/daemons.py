"""What runs on a Mesos node. Written from Mesos's documentation: configuration, ssl, and the operational guide."""

import base64
import hashlib
import hmac
import re
from collections.abc import Mapping
from dataclasses import replace

from moorage.model.node_settings import label_value
from moorage.nodes.description import Description, Process
from moorage.nodes.render.systemd import script

DATA_FOLDER = "/var/lib/mesos"
_ZOOKEEPER_PORT, _AGENT_PORT = 2181, 5051
_ZOOKEEPER_DATA = "/var/lib/moorage/zookeeper"
# The process `ensemble` keeps this name in /etc/hosts, and Mesos looks it up again whenever it loses its session.
_ZOOKEEPER = f"zk://zookeeper.moorage:{_ZOOKEEPER_PORT}/mesos"
_CGROUP_V1 = Process(
    name="cgroup-v1", argv=script("cgroup-v1", "/sys/fs/cgroup", "/etc/default/grub.d/90-moorage.cfg"), once=True
)


def add_daemons(node: Description) -> None:
    facts = node.facts
    node.secrets_folder = "/etc/moorage/pki"
    node.masked += ["zookeeper.service", "mesos-master.service", "mesos-slave.service", "mesos-agent.service"]
    follow = script("ensemble", "follow", *facts.masters.values())
    node.processes.append(Process(name="ensemble", argv=follow, probe=("path", "/run/moorage/ensemble")))
    if facts.is_master:
        _add_master(node)
    else:
        node.processes.append(_agent(node))
        node.run_before(_CGROUP_V1, "mesos-agent")


def _add_master(node: Description) -> None:
    facts, joins = node.facts, node.facts.joins_etcd
    count = facts.master_count or len(facts.masters)
    flags = {
        "zk": _ZOOKEEPER,
        "quorum": count // 2 + 1,
        "cluster": label_value(facts.cluster_name),
        "ip": "0.0.0.0",
        "advertise_ip": facts.address,
        # Alone in a quorum of one, it could begin an empty log before it has heard from its predecessor.
        "log_auto_initialize": "false" if joins else None,
    }
    master = _daemon(node, "mesos-master", facts.ports.api, flags, {}, "zookeeper")
    own = (_server_id(facts.name), facts.address, facts.ports.api, count)
    if joins and count > 1:
        # It starts only once its predecessor has gone, so nothing may wait for it.
        master = replace(master, argv=(*script("ensemble", "succeed", *own), *master.argv), probe=None)
    membership = Process(name="membership", argv=script("ensemble", "keep", *own), after=("zookeeper",))
    node.processes += [_zookeeper(node), membership, master]


def _zookeeper(node: Description) -> Process:
    facts = node.facts
    # Tasks can call ZooKeeper too, and must not change its members.
    password = hmac.new(facts.keys.service_account_key.encode(), b"zookeeper", "sha256").hexdigest()
    node.secret("zookeeper.password", password)
    digest = base64.b64encode(hashlib.sha1(f"super:{password}".encode()).digest()).decode()
    lines = ["tickTime=2000", "initLimit=10", "syncLimit=5", f"dataDir={_ZOOKEEPER_DATA}"]
    lines += [f"clientPort={_ZOOKEEPER_PORT}", "admin.enableServer=false", "autopurge.purgeInterval=24"]
    lines += ["reconfigEnabled=true", "standaloneEnabled=false", "4lw.commands.whitelist=conf,srvr"]
    lines.append(f"DigestAuthenticationProvider.superDigest=super:{digest}")
    listed = {facts.name: facts.address} if facts.joins_etcd else facts.masters
    lines += [f"server.{_server_id(name)}={address}:2888:3888" for name, address in listed.items()]
    node.file(f"{_ZOOKEEPER_DATA}/myid", f"{_server_id(facts.name)}\n")
    settings = node.file("/etc/moorage/zoo.cfg", "\n".join(lines) + "\n")
    argv = script("ensemble", "serve", settings, *["as-a-successor"] * facts.joins_etcd)
    return Process(
        name="zookeeper", argv=argv, after=("ensemble",), probe=("tcp", f"{facts.address}:{_ZOOKEEPER_PORT}")
    )


def _server_id(name: str) -> int:
    """From the number that ends a machine's name. ZooKeeper puts one byte of it in the ids of sessions."""
    return int(re.split(r"\D", name)[-1] or 0) % 254 + 1


def _agent(node: Description) -> Process:
    flags = {
        "master": _ZOOKEEPER,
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
    shared = {"work_dir": DATA_FOLDER, "port": port, "hostname": node.facts.external_address}
    return Process(
        name=name,
        argv=node.command(name, {**shared, **flags}, from_system=True),
        env={**_tls(node), **env},
        after=("ensemble", *after, *node.facts.runtime_after),
        probe=("tcp", f"{node.facts.address}:{port}"),
    )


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
