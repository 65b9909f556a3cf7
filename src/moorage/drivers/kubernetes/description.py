"""The facts that a driver gives about a node, and the description that it gets back."""

import json
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from datetime import timedelta
from typing import Any, Literal

from moorage.model.cluster import DEFAULT_WORKER, MASTER_ROLE
from moorage.model.credentials import Authority, ClusterKeys
from moorage.model.node_settings import label_value
from moorage.pki import certificates

# Magnum's ranges, which its users' charts and firewalls already expect.
POD_RANGE = "10.100.0.0/16"
SERVICE_RANGE = "10.254.0.0/16"
API_SERVICE_ADDRESS = "10.254.0.1"
DNS_ADDRESS = "10.254.0.10"
DOMAIN = "cluster.local"
NODE_ROLE_PREFIX = "node-role.kubernetes.io/"
CONTROL_PLANE = f"{NODE_ROLE_PREFIX}control-plane"


def role_labels(role: str, nodegroup: str) -> dict[str, str]:
    """Those that a kubelet may not set itself."""
    if role == MASTER_ROLE:
        return {CONTROL_PLANE: ""}
    return {} if nodegroup == DEFAULT_WORKER else {NODE_ROLE_PREFIX + label_value(role): ""}


@dataclass(frozen=True)
class Ports:
    api: int = 6443
    etcd: int = 2379
    etcd_peer: int = 2380
    etcd_metrics: int = 2381
    controller_manager: int = 10257
    scheduler: int = 10259


@dataclass(frozen=True, kw_only=True)
class Process:
    name: str
    argv: tuple[str, ...] = ()
    """Empty for a check, which only has a probe."""
    env: Mapping[str, str] = field(default_factory=dict)
    after: tuple[str, ...] = ()
    probe: tuple[Literal["path", "tcp", "http", "dns"], str] | None = None
    stale_files: tuple[str, ...] = ()
    """What it leaves when it is killed, and then trips over. They are removed before each start."""
    urgent: bool = False
    """It gets the processor first, because others depend on its speed."""
    once: bool = False
    """It is ready when it has ended well."""


@dataclass(frozen=True, kw_only=True)
class NodeFacts:
    cluster_id: str
    name: str
    address: str
    nodegroup: str
    role: str
    masters: Mapping[str, str]
    """The address of each master, by its name."""
    joins_etcd: bool = False
    """Whether etcd was running before this master came."""
    unconfigured: bool = False
    """Whether it must take no pods until it has its group's labels and taints."""
    api_host: str
    api_port: int
    """Where nodes reach the balanced API."""
    api_aliases: tuple[str, ...] = ()
    """The other addresses at which a master's API server is called."""
    keys: ClusterKeys
    certificate_lifetime: timedelta
    labels: Mapping[str, str] = field(default_factory=dict)
    """More that its kubelet registers with."""
    ports: Ports = Ports()
    root: str = ""
    """Put before every path, for a node that has no root of its own."""


class Description:
    """Collects a node's files and processes."""

    def __init__(self, facts: NodeFacts, flags: Mapping[str, Mapping[str, object]] | None = None) -> None:
        """`flags` are laid over each program's own, by its name. None takes one away."""
        self.facts, self._flags = facts, flags or {}
        self.files: dict[str, str] = {}
        self.processes: list[Process] = []
        self.programs_folder = f"{facts.root}/opt/moorage/bin"
        self.secrets_folder = f"{facts.root}/etc/kubernetes/pki"

    def command(self, program: str, flags: Mapping[str, object]) -> tuple[str, ...]:
        given = {**flags, **self._flags.get(program, {})}.items()
        return (
            f"{self.programs_folder}/{program}",
            *(f"--{name}={value}" for name, value in given if value is not None),
        )

    def file(self, path: str, content: str | Mapping[str, Any]) -> str:
        self.files[self.facts.root + path] = content if isinstance(content, str) else json.dumps(content, indent=2)
        return self.facts.root + path

    def secret(self, name: str, text: str) -> str:
        self.files[f"{self.secrets_folder}/{name}"] = text
        return f"{self.secrets_folder}/{name}"

    def authority(self, kind: Authority = Authority.KUBERNETES) -> str:
        return self.secret(f"{kind}-ca.crt", self.facts.keys.trusted[kind])

    def certificate(
        self,
        file_name: str,
        subject: str,
        *,
        kind: Authority = Authority.KUBERNETES,
        group: str | None = None,
        serves: Iterable[str] = (),
    ) -> tuple[str, str]:
        """The paths of a new certificate and of its key."""
        authority, lifetime = self.facts.keys.authorities[kind], self.facts.certificate_lifetime
        pair = certificates.issue(authority, subject, group=group, serves=serves, lifetime=lifetime)
        return self.secret(f"{file_name}.crt", pair.certificate), self.secret(f"{file_name}.key", pair.key)

    def kubeconfig(self, program: str, credential: tuple[str, str]) -> str:
        server = f"https://{self.facts.api_host}:{self.facts.api_port}"
        user = {"client-certificate": credential[0], "client-key": credential[1]}
        return self.file(
            f"/etc/kubernetes/{program}.conf",
            {
                "apiVersion": "v1",
                "kind": "Config",
                "clusters": [{"name": "own", "cluster": {"server": server, "certificate-authority": self.authority()}}],
                "users": [{"name": program, "user": user}],
                "contexts": [{"name": "own", "context": {"cluster": "own", "user": program}}],
                "current-context": "own",
            },
        )
