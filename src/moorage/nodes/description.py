"""The facts that a driver gives about a node, and the description that it gets back."""

import ipaddress
import json
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from datetime import timedelta
from typing import Any, Literal

from moorage.model.cluster import DEFAULT_WORKER, MASTER_ROLE
from moorage.model.credentials import Authority, ClusterKeys
from moorage.model.node_settings import label_value
from moorage.nodes.settings import LISTS, NodeSettings
from moorage.pki import certificates, kubeconfig

# Magnum's ranges, which its users' charts and firewalls already expect.
POD_RANGE = "10.100.0.0/16"
SERVICE_RANGE = "10.254.0.0/16"
API_SERVICE_ADDRESS = "10.254.0.1"
DNS_ADDRESS = "10.254.0.10"
DOMAIN = "cluster.local"
PROGRAMS_FOLDER = "/opt/moorage/bin"
NODE_ROLE_PREFIX = "node-role.kubernetes.io/"
CONTROL_PLANE = f"{NODE_ROLE_PREFIX}control-plane"
_SHARING_A_KERNEL: dict[str, dict[str, Any]] = {
    # Loading a profile would change the kernel.
    "containerd": {"restrict_oom_score_adj": True, "disable_apparmor": True},
    "kubelet": {
        "failSwapOn": False,
        "oomScoreAdj": 0,
        "makeIPTablesUtilChains": False,
        # The disk is another's: its fullness is no reason to drop images that cannot be pulled again.
        "imageGCHighThresholdPercent": 100,
        "evictionHard": {"memory.available": "100Mi"},
    },
    # Its defaults would tune the kernel's connection tracking, and ask for a capability that we may lack.
    "kube-proxy": {
        "conntrack": {"maxPerCore": 0, "min": 0, "tcpEstablishedTimeout": "0s", "tcpCloseWaitTimeout": "0s"},
        "oomScoreAdj": 0,
    },
}


def role_labels(role: str, nodegroup: str) -> dict[str, str]:
    """Those that a kubelet may not set itself."""
    if role == MASTER_ROLE:
        return {CONTROL_PLANE: ""}
    return {} if nodegroup == DEFAULT_WORKER else {NODE_ROLE_PREFIX + label_value(role): ""}


def proxy_environment(http: str | None, https: str | None, *direct: str | None) -> dict[str, str]:
    """`direct` are the hosts and ranges to call without a proxy, beside the node itself and the cluster's Services."""
    variables = {name: url for name, url in (("HTTP_PROXY", http), ("HTTPS_PROXY", https)) if url}
    if variables:
        inside = ("localhost", "127.0.0.1", SERVICE_RANGE, ".svc", f".{DOMAIN}")
        variables["NO_PROXY"] = ",".join(filter(None, (*direct, *inside)))
    return variables | {name.lower(): value for name, value in variables.items()}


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
class NodeOptions:
    """What a template, its labels or the driver choose for a node."""

    pod_range: str = POD_RANGE
    pod_subnet_length: int = 24
    vxlan: bool = True
    image_prefix: str = ""
    """Replaces the registry of the images that Moorage names."""
    proxy_env: Mapping[str, str] = field(default_factory=dict)
    insecure_registry: str | None = None
    registry_address: str | None = None
    """The address at which nodes call that registry, if it is not its name."""
    etcd_discovery_url: str | None = None
    etcd_token: str | None = None
    shares_kernel: bool = False
    """The machine is a container, so its programs must leave the kernel's settings alone."""
    flags: Mapping[str, Mapping[str, object]] = field(default_factory=dict)
    """By a program's name, laid over its flags. None takes one away."""
    config: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)
    """Laid over the configuration of `kubelet`, `kube-proxy`, `dockerd`, or the CRI plug-in of `containerd`."""

    def image(self, reference: str) -> str:
        return self.image_prefix + reference.rpartition("/")[2] if self.image_prefix else reference


@dataclass(frozen=True, kw_only=True)
class NodeFacts:
    cluster_id: str
    cluster_name: str
    name: str
    address: str
    external_address: str
    nodegroup: str
    role: str
    masters: Mapping[str, str]
    """The address of each master, by its name."""
    joins_etcd: bool = False
    """Whether etcd, or ZooKeeper, was running before this master came."""
    restore_token: str | None = None
    """For a whole machine that founds etcd alone, from the snapshot that its driver puts at `RESTORE_FILE`."""
    master_count: int | None = None
    """How many the cluster is to have. While one is being replaced, `masters` has one more."""
    unconfigured: bool = False
    """Whether it must take no pods until it has its group's labels and taints."""
    api_host: str
    api_port: int
    """Where this node calls the API."""
    api_aliases: tuple[str, ...] = ()
    """The other addresses at which a master's API server is called."""
    keys: ClusterKeys
    certificate_lifetime: timedelta
    labels: Mapping[str, str] = field(default_factory=dict)
    """More that its kubelet registers with."""
    ports: Ports = Ports()
    root: str = ""
    """Put before every path, for a node that has no root of its own."""
    options: NodeOptions = NodeOptions()
    settings: NodeSettings = field(default_factory=NodeSettings)
    """What its cluster's labels choose. They count before `options`."""
    systemd: bool = True
    """Whether it is a whole machine, whose system brings the container runtime, and which sets itself up as it boots.

    Otherwise its driver supplies every program, and restarts a lone master's with new flags as a second one comes.
    """
    runs_pods: bool = True
    pod_subnet: str | None = None
    """For a driver that routes between nodes itself. Otherwise Kubernetes gives each node a part of the pod range."""
    runtime_after: tuple[str, ...] = ()
    """The driver's own processes that the container runtime waits for, such as one that mounts its disk."""

    @property
    def is_master(self) -> bool:
        return self.role == MASTER_ROLE

    @property
    def tuned_for_one(self) -> bool:
        """Whether it gets flags that would be wrong beside a second master."""
        return len(self.masters) == 1 and not self.systemd

    @property
    def on_loopback(self) -> bool:
        return ipaddress.ip_address(self.address).is_loopback


class Description:
    """Collects a node's files and processes."""

    def __init__(self, facts: NodeFacts) -> None:
        self.facts = facts
        self.files: dict[str, str] = {}
        self.processes: list[Process] = []
        """Each comes after those that it needs."""
        self.masked: list[str] = []
        """The system's own units that must not run."""
        self.public_files: set[str] = set()
        """Those that users other than root must read."""
        self.private_files: set[str] = set()
        """Those that hold a private key or a password."""
        self.unpacked_files: dict[str, str] = {}
        """For user data: files that hold a cloud's placeholders, and so cannot travel packed."""
        self.authorized_key = ""
        self.programs_folder = facts.root + PROGRAMS_FOLDER
        self.secrets_folder = f"{facts.root}/etc/kubernetes/pki"

    def command(self, program: str, flags: Mapping[str, object], *, from_system: bool = False) -> tuple[str, ...]:
        """`from_system` is for a program that a whole machine's image brings."""
        given = {**flags, **self.facts.options.flags.get(program, {})}
        for name, text in self.facts.settings.flags.get(program, {}).items():
            given[name] = f"{given[name]},{text}" if name in LISTS and given.get(name) else text
        on_path = from_system and self.facts.systemd
        path = ("/usr/bin/env", program) if on_path else (f"{self.programs_folder}/{program}",)
        return (*path, *(f"--{name}={value}" for name, value in given.items() if value is not None))

    def config(self, program: str, settings: Mapping[str, Any]) -> dict[str, Any]:
        considerate = _SHARING_A_KERNEL.get(program, {}) if self.facts.options.shares_kernel else {}
        return {**settings, **considerate, **self.facts.options.config.get(program, {})}

    def run_before(self, process: Process, *names: str) -> None:
        """Adds a process for which the named ones wait."""
        first = next(index for index, item in enumerate(self.processes) if item.name in names)
        self.processes = [
            replace(item, after=(process.name, *item.after)) if item.name in names else item for item in self.processes
        ]
        self.processes.insert(first, process)

    def file(self, path: str, content: str | Mapping[str, Any]) -> str:
        self.files[self.facts.root + path] = content if isinstance(content, str) else json.dumps(content, indent=2)
        return self.facts.root + path

    def secret(self, name: str, text: str) -> str:
        self.files[path := f"{self.secrets_folder}/{name}"] = text
        if not name.endswith(".crt"):
            self.private_files.add(path)
        return path

    def ca(self, kind: Authority = Authority.KUBERNETES) -> str:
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
        ca, lifetime = self.facts.keys.authorities[kind], self.facts.certificate_lifetime
        pair = certificates.issue(ca, subject, group=group, serves=serves, lifetime=lifetime)
        return self.secret(f"{file_name}.crt", pair.certificate), self.secret(f"{file_name}.key", pair.key)

    def kubeconfig(self, program: str, credential: tuple[str, str]) -> str:
        server = f"https://{self.facts.api_host}:{self.facts.api_port}"
        ca = self.facts.keys.trusted[Authority.KUBERNETES]
        certificate, key = (self.files[path] for path in credential)
        return self.secret(f"{program}.conf", kubeconfig.render(program, server, ca, certificate, key))
