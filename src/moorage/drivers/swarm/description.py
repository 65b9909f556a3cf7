"""A Swarm node as files and processes. Managers and workers are alike until `membership` gives them their roles."""

from collections.abc import Iterable, Mapping
from typing import Any

from moorage.drivers.kubernetes.description import Description, NodeFacts, Process
from moorage.model.credentials import Authority
from moorage.pki import certificates

COES = ("swarm", "swarm-mode")
"""Magnum had both names. Here they mean the same: Docker's swarm mode."""
API_PORT = 2376
MANAGER_PORT = 2377
SOCKET = "/run/docker.sock"
DAEMON = "dockerd"
_PID_FILE = "/run/docker.pid"


def api_address(host: str, port: int = API_PORT) -> str:
    """Clients use it as DOCKER_HOST, unchanged."""
    return f"tcp://{host}:{port}"


def describe(
    facts: NodeFacts,
    *,
    also_serves: Iterable[str] = (),
    settings: Mapping[str, Any] | None = None,
    env: Mapping[str, str] | None = None,
) -> Description:
    """`also_serves` are further hosts or addresses at which clients reach it; `settings` are more for daemon.json."""
    node = Description(facts)
    node.secrets_folder = f"{facts.root}/etc/docker/pki"
    hosts = dict.fromkeys((facts.name, facts.address, facts.api_host, "127.0.0.1", "localhost", *also_serves))
    # Docker obeys any client certificate of the authority, so a node's own must be good for serving alone.
    authority = facts.keys.authorities[Authority.KUBERNETES]
    pair = certificates.issue(
        authority, facts.name, serves=hosts, serves_only=True, lifetime=facts.certificate_lifetime
    )
    configuration = {
        "hosts": [f"unix://{SOCKET}", f"tcp://0.0.0.0:{API_PORT}"],
        "pidfile": _PID_FILE,
        "tlsverify": True,
        "tlscacert": node.secret("ca.crt", facts.keys.trusted[Authority.KUBERNETES]),
        "tlscert": node.secret("server.crt", pair.certificate),
        "tlskey": node.secret("server.key", pair.key),
        "labels": [f"moorage.nodegroup={facts.nodegroup}", f"moorage.role={facts.role}"],
        **(settings or {}),
    }
    node.processes.append(
        Process(
            name=DAEMON,
            argv=node.command(DAEMON, {"config-file": node.file("/etc/docker/daemon.json", configuration)}),
            env=env or {},
            probe=("path", SOCKET),
            stale_files=(_PID_FILE, SOCKET),
        )
    )
    return node
