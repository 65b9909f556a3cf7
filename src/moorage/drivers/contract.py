"""What a driver implements. docs/drivers.md explains it, and tests/contract holds every driver to it.

Any method may be cut short by a crash and called again, so each one looks before it acts. Methods are
never called at the same time for one cluster, except `observe`. A `MoorageError` shows its message to
the user; from a check it refuses the request, and from a step it fails the operation.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from enum import Enum, auto
from pathlib import Path
from typing import Any, ClassVar, Literal

from moorage.model.cluster import Cluster, NodeGroup
from moorage.model.credentials import Authority, ClusterKeys, KeyPair
from moorage.model.errors import InvalidError, MoorageError
from moorage.model.node_settings import Taint
from moorage.model.observation import Machine, Observation
from moorage.model.template import ClusterType, Template, TemplateSpec
from moorage.tools.toolbox import Toolbox

__all__ = [
    "Authority",
    "Capability",
    "Cluster",
    "ClusterKeys",
    "ClusterType",
    "Driver",
    "DriverContext",
    "Finding",
    "InvalidError",
    "KeyPair",
    "Machine",
    "MoorageError",
    "NodeGroup",
    "Observation",
    "Taint",
    "Target",
    "Template",
    "TemplateSpec",
]


class Capability(Enum):
    RESTART = auto()
    """Its machines can stop with the host. Moorage watches them, and ensures them again when they do."""
    LOAD_IMAGE = auto()
    """It implements `load_image`."""


@dataclass(frozen=True, kw_only=True)
class DriverContext:
    folder: Path
    """For this driver's own files. It may not exist yet."""
    options: Mapping[str, Any]
    """The settings whose names start with the driver's, without that prefix."""
    toolbox: Toolbox
    """Internal: for the drivers that come with Moorage."""


@dataclass(frozen=True, kw_only=True)
class Target:
    """The cluster that a step works on."""

    cluster: Cluster
    template: Template
    keys: ClusterKeys
    progress: Callable[[str, int, int], None] = field(repr=False)
    """Tells the user of slow work: what it is, bytes done, bytes in all (or 0). Raises on a cancel."""


@dataclass(frozen=True)
class Finding:
    """One line of `moorage doctor`."""

    subject: str
    level: Literal["ok", "warning", "problem"]
    detail: str


class Driver(ABC):
    provides: ClassVar[tuple[ClusterType, ...]]
    capabilities: ClassVar[frozenset[Capability]] = frozenset()
    observe_every_seconds: ClassVar[float] = 2.0
    """How often a waiting operation calls `observe`. Changes inside Kubernetes wake it sooner."""

    def __init__(self, context: DriverContext) -> None:
        self.context = context

    @property
    def admins_only(self) -> bool:
        """Whether power over a cluster is power over more than that cluster."""
        return False

    @abstractmethod
    def image_os(self, image_id: str) -> str:
        """The image's operating system. Raises InvalidError for an image that it does not know."""

    @abstractmethod
    def check_template(self, template: TemplateSpec) -> None:
        """Raise InvalidError for a field that it can neither honour nor ignore. Changes nothing."""

    @abstractmethod
    def check_cluster(self, cluster: Cluster, template: Template) -> None:
        """Raise InvalidError if the cluster could not be made, or changed, to be like this now. Changes nothing."""

    @abstractmethod
    def observe(self, cluster: Cluster) -> Observation:
        """What exists of the cluster, in any state. Changes nothing, and is cheap."""

    @abstractmethod
    def ensure_infrastructure(self, target: Target) -> None:
        """Make or start what the machines share. Afterwards `infrastructure_ready` is observed."""

    @abstractmethod
    def ensure_nodegroup(self, target: Target, group: NodeGroup) -> None:
        """Start the group's machines, and add more up to its node_count, without waiting for them to boot.

        It never removes one. A new machine never gets the name of an earlier one.
        """

    @abstractmethod
    def delete_machine(self, target: Target, group: NodeGroup, name: str) -> None:
        """Remove one machine of a living cluster, and a master's etcd member. Moorage has drained it."""

    @abstractmethod
    def delete_nodegroup(self, cluster: Cluster, group: NodeGroup) -> None:
        """Remove the group's machines and their disks."""

    @abstractmethod
    def delete_infrastructure(self, cluster: Cluster) -> None:
        """Remove all that is left of the cluster, however little of it was made."""

    def addons(self, target: Target) -> Sequence[Mapping[str, Any]]:
        """Kubernetes objects that a new cluster needs. It is complete when their Deployments are."""
        return ()

    def builtin_templates(self) -> Sequence[TemplateSpec]:
        """Public templates that exist as soon as the driver is enabled."""
        return ()

    def diagnose(self) -> Sequence[Finding]:
        return ()

    def rotate_credential(self, target: Target) -> None:  # noqa: B027
        """Replace the credential with which the cluster calls its cloud, if it has one."""

    def load_image(self, target: Target, archive: Path) -> None:
        """Put the images of an OCI or Docker tar archive on every node."""
        raise InvalidError("This cluster's driver cannot load images")
