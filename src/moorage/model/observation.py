"""What a cluster looks like right now: to its driver, and to its own API server."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime

from moorage.model.node_settings import Taint


@dataclass(frozen=True, kw_only=True)
class Machine:
    name: str
    """Also the name of its Kubernetes node."""
    nodegroup: str
    running: bool
    provisioning: bool = False
    """It is booting, and needs `ensure_nodegroup` again whenever it is not `running`. Long steps wait for it."""
    revision: str
    """The revision that its group had when the machine was made."""
    version: str | None = None
    """What its node should report, such as v1.34.3."""
    address: str | None = None
    server_id: str | None = None
    """The cloud's own, by which `nodes_to_remove` may name it too."""
    certified_at: datetime | None = None
    """When it got its certificates, if they are Moorage's to renew."""
    holds_volumes: bool | None = False
    """It has volumes that `hand_over` can move to another machine. None leaves that to its cluster to say."""
    keeps_volumes: bool = False
    """If it is deleted with no heir, its volumes wait for its group's next machine."""
    pinned: bool = False
    """Users rely on its address, so a rollout calls `renew_machine` even if there are spare machines."""
    registers: bool = True
    """False for a machine that runs no kubelet, and so never becomes a node."""
    labels: Mapping[str, str] = field(default_factory=dict)
    """Labels for its node that a kubelet may not set itself."""
    waiting_for: str | None = None
    """What it still lacks, worded to follow "Waiting for"."""
    fault: str | None = None
    """Why it will not come up. This fails the operation at once."""
    log_tail: str | None = None
    """The last words of the program that it waits for, shown if the wait runs out."""


@dataclass(frozen=True, kw_only=True)
class Observation:
    exists: bool
    """Whether anything at all is left of the cluster."""
    infrastructure_ready: bool = False
    infrastructure_outdated: bool = False
    """It works, but `ensure_infrastructure` has yet to bring it to the spec."""
    machines: tuple[Machine, ...] = ()
    """Within a group, the oldest first."""
    waiting_for: str | None = None
    """A last check of the driver's own, which can pass only once Kubernetes and the add-ons work."""
    fault: str | None = None
    """Why what the machines share will not come up, or go. This fails the operation at once."""
    api_address: str | None = None
    has_kubernetes: bool = True
    """False where there is no Kubernetes API to ask, and the driver's word is all there is."""
    discovery_url: str | None = None
    """The one in use, where the driver chose it."""
    stack_id: str | None = None
    coe_version: str | None = None
    """The oldest that a master runs, such as v1.34.3."""
    container_version: str | None = None
    addon_replicas: Mapping[str, int] = field(default_factory=dict)
    """For those of the add-ons' Deployments whose size follows the number of masters."""
    optional_addons: frozenset[str] = frozenset()
    """The add-ons that the cluster's labels turn on. `Driver.optional_addon` has their objects."""
    busy_groups: Mapping[str, str] = field(default_factory=dict)
    """By a group's name, what the cloud is still doing to it, worded to follow "Waiting for"."""
    node_counts: Mapping[str, int] = field(default_factory=dict)
    """By name, the wanted size of each group whose size an autoscaler sets."""
    spare_machines: Mapping[str, int] = field(default_factory=dict)
    """By a group's name, how many more it could get now, if that is limited. At 0, a rollout calls `renew_machine`."""
    held: bool = False
    """Whether `hold` has stopped the controllers' rollouts."""
    gave_back_masters: bool = False
    """`stop` has deleted a master, and `restore` has yet to bring one back."""


@dataclass(frozen=True, kw_only=True)
class NodeView:
    version: str
    labels: Mapping[str, str] = field(default_factory=dict)
    taints: frozenset[Taint] = frozenset()
    managed: frozenset[str] = frozenset()
    """Which labels (KEY) and taints (KEY:EFFECT) are ours to take off again."""
    obstacle: str | None = None
    """Why it cannot take pods yet."""
    leaving: bool = False
    """We have cordoned it, to remove it."""
    claims: tuple[str, ...] = ()
    """The claims whose data is on its own disk, and is lost with it."""
    movable_claims: tuple[str, ...] = ()
    """The claims whose data is on its own disk, and can be handed to another node."""


@dataclass(frozen=True, kw_only=True)
class KubeView:
    api_error: str | None = None
    nodes: Mapping[str, NodeView] = field(default_factory=dict)
    addons_installed: bool = False
    unready_addons: tuple[str, ...] = ()
    addon_replicas: Mapping[str, int] = field(default_factory=dict)
    optional_addons: Mapping[str, str | None] = field(default_factory=dict)
    """The installed ones by name, each with what it lacks to be ready."""
    failed_addons: frozenset[str] = frozenset()
    """The optional add-ons that will never be ready."""
    default_service_account: bool = False
    published_cas: int = 0
    """How many CAs a new pod is told to trust."""
    drains: Mapping[str, str | None] = field(default_factory=dict)
    """For each node that is being drained, what is still on it, worded to follow "Waiting for"."""
