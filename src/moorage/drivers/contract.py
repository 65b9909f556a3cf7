"""What a driver implements. docs/guides/writing-a-driver.md explains it; `moorage.drivers.testing` tests it.

Any method may be cut short by a crash and called again, so each one looks before it acts. Steps are never
taken at the same time for one cluster, but `observe` and the checks may run beside them. A `MoorageError` shows
its message to the user; from a check it refuses the request, and from a step it fails the operation. After an
`UnavailableError` the step is tried again, until the operation's deadline.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from enum import Enum, auto
from pathlib import Path
from typing import Any, ClassVar, Literal, NamedTuple, TypeVar

from pydantic import BaseModel

from moorage.binaries.resolver import Binaries
from moorage.config.types import CommaList, FullPath
from moorage.model import shaping
from moorage.model.autoscaling import LABELS as AUTOSCALING_LABELS
from moorage.model.cluster import Cluster, NodeGroup
from moorage.model.credentials import Authority, ClusterKeys, Credential, KeyPair, Keyring
from moorage.model.driver_state import MemoryState, State
from moorage.model.errors import ConflictError, InvalidError, MoorageError, NotFoundError, UnavailableError
from moorage.model.identity import Caller
from moorage.model.node_settings import Taint
from moorage.model.observation import Machine, Observation
from moorage.model.target import Target
from moorage.model.template import ClusterType, Image, Template, TemplateSpec
from moorage.nodes.kubernetes.flag_check import check_flags
from moorage.nodes.settings import NodeSettings
from moorage.nodes.standalone import programs
from moorage.nodes.standalone.programs import Bundle, Platform

__all__ = [
    "AUTOSCALING_LABELS",
    "Authority",
    "Caller",
    "Capability",
    "Cluster",
    "ClusterKeys",
    "ClusterType",
    "CommaList",
    "ConflictError",
    "Credential",
    "Driver",
    "DriverContext",
    "Finding",
    "FullPath",
    "Image",
    "InvalidError",
    "KeyPair",
    "Keyring",
    "Machine",
    "MoorageError",
    "NodeGroup",
    "NodeSize",
    "NotFoundError",
    "Observation",
    "State",
    "Taint",
    "Target",
    "Template",
    "TemplateSpec",
    "UnavailableError",
]

Model = TypeVar("Model", bound=BaseModel)


class Capability(Enum):
    RESTART = auto()
    """Its machines can stop with the host. Moorage watches them, and ensures them again when they do."""
    ON_THIS_HOST = auto()
    """Its clusters can be worked on only from the host that made them."""
    LOAD_IMAGE = auto()
    """It implements `load_image`."""
    ROTATE_CA = auto()
    """New machines get `Target.keys_of` their group, so replacing them all replaces the CAs."""
    SNAPSHOT = auto()
    """It implements `snapshot`, and keeps the files itself. Prefer `SAVE_ETCD`."""
    LOGS = auto()
    """It implements `logs`."""
    CONTROLLERS = auto()
    """Controllers choose, drain, replace and heal its machines. `ensure_nodegroup` tells them what is wanted."""
    SAVE_ETCD = auto()
    """It implements `save_etcd`. Moorage verifies, encrypts and keeps the snapshots."""
    RESTORE = auto()
    """It implements `restore`, and has `SAVE_ETCD`."""
    STOP = auto()
    """It implements `stop`."""
    STOP_DELETES_MASTERS = auto()
    """A stop loses etcd's data, so Moorage takes a snapshot before `stop`, and calls `restore` to start again."""
    AUTOSCALE = auto()
    """It implements `node_size`. A cluster gets an autoscaler if `effective_labels` has `AUTOSCALING_LABELS` too."""


class NodeSize(NamedTuple):
    """What a new node will offer to pods."""

    cpus: int
    memory_mb: int


@dataclass(frozen=True, kw_only=True)
class DriverContext:
    folder: Path
    """For this driver's own files. It may not exist yet."""
    options: Mapping[str, Any]
    """The settings whose names start with the driver's, without that prefix; and `openstack_*`, `keystone_*`."""
    toolbox: Binaries
    """Internal: finds programs for the local driver. It keeps the name under which it was released."""
    settings: BaseModel | None = None
    """The values of the driver's `settings_model`."""
    state: State = field(default_factory=MemoryState, repr=False, compare=False)
    """What the driver stores for all its clusters and replicas. It cannot be used until `__init__` has returned."""
    autoscaler_host: str | None = None
    """The address at which other machines reach Moorage, if the operator has given one."""

    def settings_as(self, model: type[Model]) -> Model:
        """`settings`, with its type. A context that was made without them has them in `options`."""
        if isinstance(self.settings, model):
            return self.settings
        return model.model_validate({key: value for key, value in self.options.items() if key in model.model_fields})

    def check_node_labels(self, target: Target) -> None:
        """Raises InvalidError for one of `nodes.NODE_LABELS` that cannot be read, or that a cached program refuses."""
        for group in target.cluster.nodegroups if target.template.coe == "kubernetes" else ():
            labels = shaping.of(target.cluster, group)
            NodeSettings.of(labels)
            # What running nodes were made with has been asked about before.
            if group.wanted_version and not (
                group.nodes and shaping.shaped(target.cluster, group).shape == group.shape
            ):
                check_flags(self.toolbox, group.wanted_version.removeprefix("v"), labels)

    def bundles(
        self,
        names: Sequence[str],
        version: str | None,
        platform: Platform,
        progress: Callable[[str, int, int], None],
        *,
        from_makers: bool = False,
        mirror: str | None = None,
    ) -> list[Bundle]:
        """Programs to put on another machine, from Moorage's cache, which fetches those that it lacks."""
        if from_makers:
            return programs.from_their_makers(
                self.toolbox, names, version or "", platform.architecture, mirror, progress
            )
        return programs.from_this_machine(self.toolbox, names, version or "", progress)


@dataclass(frozen=True)
class Finding:
    """One line of `moorage doctor`."""

    subject: str
    level: Literal["ok", "warning", "problem"]
    detail: str

    @classmethod
    def of(cls, subject: str, check: Callable[[], str]) -> "Finding":
        """What `check` returns, or else the MoorageError that it raises."""
        try:
            return cls(subject, "ok", check())
        except MoorageError as error:
            return cls(subject, "problem", str(error))


class Driver(ABC):
    provides: tuple[ClusterType, ...]
    """An instance may provide more than its class."""
    capabilities: ClassVar[frozenset[Capability]] = frozenset()
    settings_model: ClassVar[type[BaseModel] | None] = None
    """Its field `size` is the setting `NAME_size`, and the variable `MOORAGE_NAME_SIZE`, for the driver NAME."""
    observe_every_seconds: ClassVar[float] = 2.0
    """How often a waiting operation calls `observe`, up to two seconds. Changes inside Kubernetes wake it sooner."""

    def __init__(self, context: DriverContext) -> None:
        self.context = context

    @property
    def admins_only(self) -> bool:
        """Whether power over a cluster is power over more than that cluster."""
        return False

    @abstractmethod
    def describe_image(self, image_id: str, coe: str, labels: Mapping[str, str], caller: Caller) -> Image:
        """Raises InvalidError for an image that it does not know."""

    @abstractmethod
    def check_template(self, template: TemplateSpec, caller: Caller) -> None:
        """Raise InvalidError for a field that it can neither honour nor ignore. Changes nothing."""

    @abstractmethod
    def check_cluster(self, target: Target, caller: Caller) -> None:
        """Raise InvalidError if the cluster could not be made, or changed, to be like this now. Changes nothing."""

    @abstractmethod
    def observe(self, target: Target) -> Observation:
        """What exists of the cluster, in any state, the last step included. Changes nothing, and is cheap."""

    @abstractmethod
    def ensure_infrastructure(self, target: Target) -> None:
        """Make or start what the machines share. Afterwards `infrastructure_ready` is observed, or `waiting_for`."""

    @abstractmethod
    def ensure_nodegroup(self, target: Target, group: NodeGroup) -> None:
        """Start the group's machines, and add more up to its node_count, without waiting for them to boot.

        It is called again until all are there. It never removes or changes one, and never uses a name twice.
        """

    @abstractmethod
    def delete_machine(self, target: Target, group: NodeGroup, name: str) -> None:
        """Remove one machine of a living cluster, and a master's etcd member. Moorage has drained a Kubernetes node."""

    @abstractmethod
    def delete_nodegroup(self, target: Target, group: NodeGroup) -> None:
        """Remove the group's machines and their disks. Until they have gone, the group is among the `busy_groups`."""

    @abstractmethod
    def delete_infrastructure(self, target: Target) -> None:
        """Remove all that is left of the cluster, however little was made. Until it has gone, observe `waiting_for`."""

    def addons(self, target: Target) -> Sequence[Mapping[str, Any]]:
        """Kubernetes objects that a new cluster needs. It is complete when their Deployments are."""
        return ()

    def optional_addon(self, target: Target, name: str) -> Sequence[Mapping[str, Any]]:
        """The objects of one of `Observation.optional_addons`. The last is a Deployment."""
        raise NotImplementedError

    def effective_labels(self, template: TemplateSpec, labels: Mapping[str, str]) -> Collection[str] | None:
        """The keys that it acts on. Users are warned of the others, unless this is None."""
        return None

    def logs(self, target: Target, name: str, lines: int) -> Mapping[str, str]:
        """By program, the last lines that it has logged on that machine."""
        raise NotImplementedError

    def addon_manifest(self, target: Target) -> tuple[Path, Sequence[str]] | None:
        """An Armada manifest that nodes need, and `--set` overrides for it. It follows `addons`, and each upgrade."""
        return None

    def builtin_templates(self) -> Sequence[TemplateSpec]:
        """Public templates that exist as soon as the driver is enabled."""
        return ()

    def diagnose(self) -> Sequence[Finding]:
        return ()

    def diagnose_cloud(self) -> Sequence[Finding]:
        """For `moorage doctor --cloud`: what its cloud lacks for a first cluster. It changes nothing."""
        return ()

    def render(self, target: Target) -> Sequence[Mapping[str, Any]]:
        """The documents that a create would send, with secrets masked. The cluster has no credential yet."""
        raise InvalidError("This cluster's driver sends no documents, so there are none to render")

    def issue_credential(self, cluster: Cluster, caller: Caller) -> Credential | None:
        """Called during the request, since only then is there the caller's token. Moorage stores it encrypted."""
        return None

    def rotate_credential(self, target: Target) -> None:  # noqa: B027
        """Put `target.credential` in the place of the one before."""

    def revoke_credential(self, credential: Credential) -> None:  # noqa: B027
        """Called once nothing uses it. A failure is reported, and stops nothing."""

    def load_image(self, target: Target, archive: Path) -> None:
        """Put the images of an OCI or Docker tar archive on every node."""
        raise InvalidError("This cluster's driver cannot load images")

    def snapshot(self, target: Target) -> str:
        """Save etcd's data, and say where."""
        raise NotImplementedError

    def save_etcd(self, target: Target, path: Path) -> None:
        """Bring what `etcdctl snapshot save` writes to `path`, on Moorage's host."""
        raise NotImplementedError

    def saved_snapshots(self, target: Target) -> Sequence[Path]:
        """The plain files that an earlier `snapshot` has left. Moorage takes them over, and deletes them."""
        return ()

    def restore(self, target: Target, snapshot: Path, token: str) -> None:
        """Make the masters found etcd anew from the snapshot, at the cluster's address, even if all of them are lost.

        `token` is the same when a call is repeated. `ensure_nodegroup` follows, and adds the masters that are lacking.
        """
        raise NotImplementedError

    def rejoin(self, target: Target, group: NodeGroup, name: str) -> None:
        """Have a worker that a restored etcd does not know register again. A kubelet does so only as it starts."""
        self.delete_machine(target, group, name)

    def check_upgrade(self, target: Target) -> None:  # noqa: B027
        """Raise InvalidError if this cluster cannot be upgraded, whatever the template. Changes nothing."""

    def check_stop(self, target: Target) -> None:  # noqa: B027
        """Raise InvalidError if this cluster cannot be stopped. Changes nothing."""

    def stop(self, target: Target) -> None:
        """Stop or give back all that can be, but the volumes and the address. The `ensure_*` methods start it again."""
        raise NotImplementedError

    def node_size(self, target: Target, group: NodeGroup) -> NodeSize:
        raise NotImplementedError

    def route_to_server(self, target: Target, port: int) -> str | None:
        """The host at which the cluster's pods reach that port of Moorage's. It may open the way."""
        return self.context.autoscaler_host

    def program_on_nodes(self, name: str) -> str | None:
        """Where the nodes have an add-on's program, if they need not pull its image."""
        return None

    def hand_over(self, target: Target, name: str, heir: str) -> None:
        """Move the volumes of a machine that `holds_volumes`, and is about to be deleted, to another."""
        raise NotImplementedError

    def renew_machine(self, target: Target, group: NodeGroup, name: str) -> None:
        """Make a drained machine into a new one, with a new name, that keeps its volumes and its data of etcd.

        It is called only for one that is `pinned`, or whose group has no `spare_machines`.
        """
        raise NotImplementedError

    def hold(self, target: Target, *, held: bool) -> None:
        """With `CONTROLLERS`: stop their rollouts, or let them go on."""
        raise NotImplementedError

    def on_change(self, cluster: Cluster, wake: Callable[[], None]) -> Callable[[], None]:
        """For a driver that watches: call `wake` whenever `observe` would change. Returns a function that stops it."""
        return lambda: None
