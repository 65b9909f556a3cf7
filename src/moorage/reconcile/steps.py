"""The steps that planners share. A kind of operation may define more in its own module."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar, dataclass_transform

from moorage.model.cluster import NodeGroup
from moorage.model.node_settings import Taint


@dataclass_transform(frozen_default=True, field_specifiers=(field,))
@dataclass(frozen=True)
class Change:
    """A step that changes something, and is safe to repeat. Every subclass is a frozen dataclass."""

    message: ClassVar[str] = ""
    """For the user alone: it never identifies the step. It is formatted with the step's fields."""

    def __init_subclass__(cls) -> None:
        dataclass(frozen=True)(cls)

    @property
    def subject(self) -> object:
        """Of two changes with one subject, the later replaces the earlier."""
        return type(self)

    @property
    def identity(self) -> object:
        """Equal for two changes that ask for the same."""
        return self

    def __str__(self) -> str:
        return self.message.format_map(vars(self))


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


class EnsureInfrastructure(Change):
    message = "Starting the cluster's network"


class EnsureNodeGroup(GroupChange):
    """The group's node_count is how many machines there must be for now."""

    message = "Starting the node group {group.name}"


class InstallAddons(Change):
    message = "Installing the add-ons"


class UpdateInfrastructure(Change):
    message = "Changing the cluster's ports"


class SetAddon(Change):
    name: str
    wanted: bool

    def __str__(self) -> str:
        return f"{'Installing' if self.wanted else 'Removing'} {self.name}"


class ScaleAddon(Change):
    message = "Scaling the add-on {name} to {replicas}"
    name: str
    replicas: int


class ConfigureNode(Change):
    message = "Labelling {name}"
    name: str
    labels: Mapping[str, str]
    taints: frozenset[Taint]


class Cordon(Change):
    name: str
    leaving: bool

    def __str__(self) -> str:
        return f"Cordoning {self.name}" if self.leaving else f"Keeping {self.name} after all"


class Drain(Change):
    message = "Draining {name}"
    name: str


class DeleteMachine(GroupChange):
    name: str
    lost_claims: tuple[str, ...] = ()
    successor: str | None = None
    """The machine that takes over its volumes."""
    moved_claims: tuple[str, ...] = ()
    """With no successor, they are kept for the group's next machine."""

    def __str__(self) -> str:
        lost = f", with the data of {', '.join(self.lost_claims)}" if self.lost_claims else ""
        moved = f"the data of {', '.join(self.moved_claims)}" if self.moved_claims else "what its volumes hold"
        kept = f"; {moved} is kept for the group's next node" if self.moved_claims else ""
        return f"Removing {self.name}{lost}" + (f"; {moved} moves to {self.successor}" if self.successor else kept)


class RenewMachine(GroupChange):
    message = "Renewing {name} in place"
    name: str


class DeleteNode(Change):
    message = "Deleting the node {name} from Kubernetes"
    name: str


class RotateCredential(Change):
    message = "Rotating the credential"
    newest: str | None


class RevokeCredentials(Change):
    keep: str | None

    def __str__(self) -> str:
        return "Revoking the old credential" if self.keep else "Revoking the cluster's credential"


class Retarget(Change):
    """Changes what a group's nodes should be, which makes those that it has outdated."""

    message = "{words}"
    group: str
    """Its UUID."""
    fields: Mapping[str, Any]
    labels: Mapping[str, str | None]
    cluster_labels: Mapping[str, str | None]
    words: str = field(compare=False)


class ApplyManifests(Change):
    message = "Applying the add-on manifests"
    template_id: str
    including_the_drivers: bool


class Hold(Change):
    held: bool

    def __str__(self) -> str:
        return "Stopping the controllers' rollouts" if self.held else "Letting the controllers go on"


class DeleteNodeGroup(GroupChange):
    message = "Deleting the node group {group.name}"


class DeleteInfrastructure(Change):
    message = "Deleting the cluster's network and files"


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
