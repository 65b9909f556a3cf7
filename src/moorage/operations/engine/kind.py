"""What the engine asks of a kind of operation. docs/design/architecture.md says how to add one."""

from collections.abc import Collection, Iterator, Sequence, Set
from dataclasses import dataclass
from typing import Any, ClassVar, Self

from pydantic import BaseModel, ConfigDict, SerializerFunctionWrapHandler, ValidationError, model_serializer

from moorage.model import lifecycle
from moorage.model.cluster import Cluster
from moorage.model.edits import Edit
from moorage.model.lifecycle import Activity, Statuses
from moorage.model.operation import Operation, State
from moorage.operations.dependencies import Dependencies
from moorage.operations.engine.run import Run
from moorage.reconcile.steps import Fail, Step
from moorage.store.database import Transaction

_KINDS: dict[str, type["Kind"]] = {}


class Kind(BaseModel):
    """A subclass that sets `action` is a kind, and its fields are an operation's parameters.

    The fields are a stored format: a later release must read them, so give a new one a default.
    """

    model_config = ConfigDict(frozen=True, defer_build=True)

    action: ClassVar[str]
    statuses: ClassVar[Statuses | None] = lifecycle.UPDATE
    """The cluster's. None for a kind that leaves them alone."""
    group_statuses: ClassVar[Statuses | None] = None
    """Those of the node groups that it is about, where they are not the cluster's."""
    timeout_minutes: ClassVar[int | None] = None
    """None for the cluster's create_timeout."""
    success_message: ClassVar[str] = "The change is complete"
    cancellable: ClassVar[bool] = True
    withdrawable: ClassVar[bool] = True
    """Whether a cancel before it has started takes its request back. If not, the cancel ends in a failure."""
    edits_spec: ClassVar[bool] = False
    """Its request changes the spec, and `edits` says how."""
    keeps_failures: ClassVar[bool] = False
    """Its success mends nothing, so what had failed before it stays failed."""
    needs_cluster: ClassVar[bool] = True
    superseding_message: ClassVar[str] = "Cancelled by a delete"
    """For the operations that it `supersedes`."""

    edits: list[Edit] | None = None

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        if "action" in vars(cls):
            _KINDS[cls.action] = cls

    @model_serializer(mode="wrap")
    def _without_nones(self, dump: SerializerFunctionWrapHandler) -> dict[str, Any]:
        """Leaves out None, since a replica of the first release tests only whether a parameter is present."""
        return {name: value for name, value in dump(self).items() if value is not None}

    def replacing(self, **fields: object) -> Self:
        return self.model_copy(update=fields)

    @property
    def is_rollout(self) -> bool:
        """A rollout has its timeout for each batch."""
        return False

    @property
    def pausable(self) -> bool:
        return self.is_rollout

    @property
    def cancel_message(self) -> str:
        return "Cancelled on request"

    def observe(self, run: Run) -> Any:
        """The state that `steps` plans from. It changes nothing outside the operation's own row."""
        return None

    def steps(self, state: Any) -> Iterator[Step]:
        """A pure function. Only the first step is taken, so each line may assume that those above it are done."""
        raise NotImplementedError

    def cleanup_steps(self, run: Run) -> Iterator[Step]:
        """After a failure or a cancel. One that fails is reported, and the others are still taken."""
        return iter(())

    def closing_message(self, state: Any) -> str:
        return self.success_message

    def poll_seconds(self, run: Run) -> float:
        """How long a wait sleeps, unless something wakes it."""
        return 2

    def work_left(self, state: Any) -> Set[str]:
        """The deadline starts again whenever an item leaves this set."""
        return frozenset()

    def fingerprint(self, state: Any) -> object:
        """A step that is repeated while this stays the same has had no effect."""
        return None

    def children(self) -> Sequence[str]:
        """The operations that it has started, which are paused and cancelled with it."""
        return ()

    def uses_template(self, uuid: str) -> bool:
        return False

    def uses_snapshot(self) -> str | None:
        """The id of a snapshot that must not be deleted until the operation has ended."""
        return None

    def supersedes(self, operation: Operation, earlier: Operation) -> bool:
        return False

    def withdraw(self, deps: Dependencies, tx: Transaction, operation: Operation) -> bool:
        """Takes back what its request stored. False if that cannot be done after all."""
        return True

    def rollback(self, operation: Operation, cluster: Cluster, cause: str) -> "Request | None":
        """What to queue when it has failed."""
        return None

    def finalize(self, deps: Dependencies, tx: Transaction, operation: Operation, state: State) -> None:
        """In the transaction that ends it, however it ends."""


@dataclass(frozen=True)
class Request:
    kind: Kind
    summary: str
    """Its first event."""
    groups: Collection[str] = ()
    """The UUIDs of the node groups that it brings to their spec. It only keeps the others running."""
    desired: Cluster | None = None
    """The cluster with its new spec."""
    resized: Collection[str] = ()
    """The groups whose count the request names."""
    timeout_minutes: int | None = None


class Unreadable(Kind):
    """Stands in for an operation that cannot be read, so that it fails and blocks nothing."""

    needs_cluster = withdrawable = False
    cause: str

    def steps(self, state: None) -> Iterator[Step]:
        yield Fail(f"The operation's record cannot be read ({self.cause}); ask for it again")


def kind_of(operation: Operation) -> Kind:
    if operation.damage or operation.action not in _KINDS:
        return Unreadable(cause=operation.damage or f"this release has no operation {operation.action!r}")
    try:
        return _KINDS[operation.action].model_validate(operation.parameters)
    except ValidationError as error:
        problem = error.errors()[0]
        return Unreadable(cause=f"{'.'.join(map(str, problem['loc'])) or 'parameters'}: {problem['msg']}")


def type_of(operation: Operation) -> type[Kind]:
    return _KINDS.get(operation.action, Unreadable)


def activity_of(operation: Operation) -> Activity | None:
    """None where the cluster's status does not tell of this operation."""
    kind = type_of(operation)
    if kind.statuses is None or operation.superseded:
        return None
    groups = dict.fromkeys(operation.nodegroups, kind.group_statuses or kind.statuses)
    return Activity(kind.statuses, groups, operation.reason, operation.state in (State.FAILED, State.CANCELLED))
