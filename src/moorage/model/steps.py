"""What a planner can ask for. Each change is safe to repeat, and says in words what it does."""

from collections.abc import Mapping
from dataclasses import dataclass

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
    claims: tuple[str, ...] = ()

    def __str__(self) -> str:
        return f"Removing {self.name}" + (f", with the data of {', '.join(self.claims)}" if self.claims else "")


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
    | DeleteNodeGroup
    | DeleteInfrastructure
)
Change = KubeChange | DriverChange
Step = Change | Wait | Fail | Done
