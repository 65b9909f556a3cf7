"""What a planner can ask for. Each change is safe to repeat, and says in words what it does."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from moorage.model.cluster import NodeGroup
from moorage.model.node_settings import Taint


@dataclass(frozen=True)
class EnsureInfrastructure:
    def __str__(self) -> str:
        return "Starting the cluster's network"


@dataclass(frozen=True)
class EnsureNodeGroup:
    group: NodeGroup
    """Its node_count is how many machines there must be for now."""

    def __str__(self) -> str:
        return f"Starting the node group {self.group.name}"


@dataclass(frozen=True)
class InstallAddons:
    def __str__(self) -> str:
        return "Installing the add-ons"


@dataclass(frozen=True)
class ScaleAddon:
    name: str
    replicas: int

    def __str__(self) -> str:
        return f"Scaling the add-on {self.name} to {self.replicas}"


@dataclass(frozen=True)
class ConfigureNode:
    name: str
    labels: Mapping[str, str]
    taints: frozenset[Taint]

    def __str__(self) -> str:
        return f"Labelling {self.name}"


@dataclass(frozen=True)
class MarkLeaving:
    name: str
    leaving: bool

    def __str__(self) -> str:
        return f"Cordoning {self.name}" if self.leaving else f"Keeping {self.name} after all"


@dataclass(frozen=True)
class Drain:
    name: str

    def __str__(self) -> str:
        return f"Draining {self.name}"


@dataclass(frozen=True)
class DeleteMachine:
    group: NodeGroup
    name: str
    lost_claims: tuple[str, ...] = ()
    heir: str | None = None
    """The machine that takes over its volumes."""
    moved_claims: tuple[str, ...] = ()

    def __str__(self) -> str:
        lost = f", with the data of {', '.join(self.lost_claims)}" if self.lost_claims else ""
        moved = f"the data of {', '.join(self.moved_claims)}" if self.moved_claims else "what its volumes hold"
        return f"Removing {self.name}{lost}" + (f"; {moved} moves to {self.heir}" if self.heir else "")


@dataclass(frozen=True)
class ForgetNode:
    name: str

    def __str__(self) -> str:
        return f"Deleting the node {self.name} from Kubernetes"


@dataclass(frozen=True)
class LoadImage:
    upload: str
    images: str

    def __str__(self) -> str:
        return f"Loading {self.images}"


@dataclass(frozen=True)
class RotateCredential:
    def __str__(self) -> str:
        return "Rotating the credential"


@dataclass(frozen=True)
class RevokeCredentials:
    keep_newest: bool

    def __str__(self) -> str:
        return "Revoking the old credential" if self.keep_newest else "Revoking the cluster's credential"


@dataclass(frozen=True)
class Inspect:
    def __str__(self) -> str:
        return "Looking for what would stop the upgrade"


@dataclass(frozen=True)
class Snapshot:
    def __str__(self) -> str:
        return "Taking a snapshot of etcd"


@dataclass(frozen=True)
class Retarget:
    """Changes what a group's nodes should be, which makes those that it has outdated."""

    group: str
    """Its UUID."""
    fields: Mapping[str, Any]
    labels: Mapping[str, str | None]
    cluster_labels: Mapping[str, str | None]
    words: str

    def __str__(self) -> str:
        return self.words


@dataclass(frozen=True)
class RetireAuthorities:
    def __str__(self) -> str:
        return "Destroying the old authorities' keys"


@dataclass(frozen=True)
class ApplyManifests:
    template_id: str
    with_the_drivers: bool

    def __str__(self) -> str:
        return "Applying the add-on manifests"


@dataclass(frozen=True)
class Hold:
    held: bool

    def __str__(self) -> str:
        return "Stopping the controllers' rollouts" if self.held else "Letting the controllers go on"


@dataclass(frozen=True)
class DeleteNodeGroup:
    group: NodeGroup

    def __str__(self) -> str:
        return f"Deleting the node group {self.group.name}"


@dataclass(frozen=True)
class DeleteInfrastructure:
    def __str__(self) -> str:
        return "Deleting the cluster's network and files"


@dataclass(frozen=True)
class Wait:
    subject: str
    log_tail: str | None = None


@dataclass(frozen=True)
class Fail:
    reason: str


@dataclass(frozen=True)
class Done:
    pass


KubeChange = InstallAddons | ScaleAddon | ConfigureNode | MarkLeaving | Drain | ForgetNode
DriverChange = (
    EnsureInfrastructure
    | EnsureNodeGroup
    | DeleteMachine
    | LoadImage
    | RotateCredential
    | Snapshot
    | Hold
    | DeleteNodeGroup
    | DeleteInfrastructure
)
OwnChange = Retarget | RetireAuthorities | RevokeCredentials | Inspect | ApplyManifests
Change = KubeChange | DriverChange | OwnChange
Step = Change | Wait | Fail | Done
Made = Mapping[str, Change]
"""By their words, the changes made since the server started: some leave nothing to observe. All can be repeated."""
