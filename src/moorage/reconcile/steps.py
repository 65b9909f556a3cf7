"""The steps that planners share. A kind of operation may define more in its own module."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from moorage.model.cluster import NodeGroup
from moorage.model.node_settings import Taint


@dataclass(frozen=True)
class Change:
    """A step that changes something, and is safe to repeat. Its text is for the user alone, and may be empty."""

    @property
    def subject(self) -> object:
        """Of two changes with one subject, the later replaces the earlier."""
        return type(self)

    @property
    def identity(self) -> object:
        """Equal for two changes that ask for the same."""
        return self

    def __str__(self) -> str:
        return ""


@dataclass(frozen=True)
class GroupChange(Change):
    group: NodeGroup

    @property
    def subject(self) -> object:
        return type(self), self.group.uuid

    @property
    def identity(self) -> object:
        return replace(self, group=self.group.spec)


class Completed:
    """The changes that this server has made for an operation, since some leave nothing to observe."""

    def __init__(self) -> None:
        self._latest: dict[object, object] = {}

    def add(self, change: Change) -> None:
        self._latest[change.subject] = change.identity

    def __contains__(self, change: Change) -> bool:
        return self._latest.get(change.subject) == change.identity

    def once(self, change: Change) -> Iterator[Change]:
        """After a crash it is made again."""
        if change not in self:
            yield change


@dataclass(frozen=True)
class EnsureInfrastructure(Change):
    def __str__(self) -> str:
        return "Starting the cluster's network"


@dataclass(frozen=True)
class EnsureNodeGroup(GroupChange):
    """The group's node_count is how many machines there must be for now."""

    def __str__(self) -> str:
        return f"Starting the node group {self.group.name}"


@dataclass(frozen=True)
class InstallAddons(Change):
    def __str__(self) -> str:
        return "Installing the add-ons"


@dataclass(frozen=True)
class ScaleAddon(Change):
    name: str
    replicas: int

    def __str__(self) -> str:
        return f"Scaling the add-on {self.name} to {self.replicas}"


@dataclass(frozen=True)
class ConfigureNode(Change):
    name: str
    labels: Mapping[str, str]
    taints: frozenset[Taint]

    def __str__(self) -> str:
        return f"Labelling {self.name}"


@dataclass(frozen=True)
class Cordon(Change):
    name: str
    leaving: bool

    def __str__(self) -> str:
        return f"Cordoning {self.name}" if self.leaving else f"Keeping {self.name} after all"


@dataclass(frozen=True)
class Drain(Change):
    name: str

    def __str__(self) -> str:
        return f"Draining {self.name}"


@dataclass(frozen=True)
class DeleteMachine(GroupChange):
    name: str
    lost_claims: tuple[str, ...] = ()
    successor: str | None = None
    """The machine that takes over its volumes."""
    moved_claims: tuple[str, ...] = ()

    def __str__(self) -> str:
        lost = f", with the data of {', '.join(self.lost_claims)}" if self.lost_claims else ""
        moved = f"the data of {', '.join(self.moved_claims)}" if self.moved_claims else "what its volumes hold"
        return f"Removing {self.name}{lost}" + (f"; {moved} moves to {self.successor}" if self.successor else "")


@dataclass(frozen=True)
class DeleteNode(Change):
    name: str

    def __str__(self) -> str:
        return f"Deleting the node {self.name} from Kubernetes"


@dataclass(frozen=True)
class RotateCredential(Change):
    newest: str | None

    def __str__(self) -> str:
        return "Rotating the credential"


@dataclass(frozen=True)
class RevokeCredentials(Change):
    keep: str | None

    def __str__(self) -> str:
        return "Revoking the old credential" if self.keep else "Revoking the cluster's credential"


@dataclass(frozen=True)
class Retarget(Change):
    """Changes what a group's nodes should be, which makes those that it has outdated."""

    group: str
    """Its UUID."""
    fields: Mapping[str, Any]
    labels: Mapping[str, str | None]
    cluster_labels: Mapping[str, str | None]
    words: str = field(compare=False)

    def __str__(self) -> str:
        return self.words


@dataclass(frozen=True)
class ApplyManifests(Change):
    template_id: str
    including_the_drivers: bool

    def __str__(self) -> str:
        return "Applying the add-on manifests"


@dataclass(frozen=True)
class Hold(Change):
    held: bool

    def __str__(self) -> str:
        return "Stopping the controllers' rollouts" if self.held else "Letting the controllers go on"


@dataclass(frozen=True)
class DeleteNodeGroup(GroupChange):
    def __str__(self) -> str:
        return f"Deleting the node group {self.group.name}"


@dataclass(frozen=True)
class DeleteInfrastructure(Change):
    def __str__(self) -> str:
        return "Deleting the cluster's network and files"


@dataclass(frozen=True)
class Wait:
    subject: str
    log_tail: str | None = None
    timed: bool = True
    """False for a wait that the operation's deadline does not limit."""

    def __str__(self) -> str:
        return f"Waiting for {self.subject}"


@dataclass(frozen=True)
class Fail:
    reason: str


@dataclass(frozen=True)
class Done:
    pass


Step = Change | Wait | Fail | Done
PAUSED = Wait("someone to resume it", timed=False)
