"""Magnum's status words, and the one table of the changes between them."""

from enum import StrEnum

from moorage.model.errors import InvalidError


class Status(StrEnum):
    CREATE_IN_PROGRESS = "CREATE_IN_PROGRESS"
    CREATE_COMPLETE = "CREATE_COMPLETE"
    CREATE_FAILED = "CREATE_FAILED"
    UPDATE_IN_PROGRESS = "UPDATE_IN_PROGRESS"
    UPDATE_COMPLETE = "UPDATE_COMPLETE"
    UPDATE_FAILED = "UPDATE_FAILED"
    ROLLBACK_IN_PROGRESS = "ROLLBACK_IN_PROGRESS"
    ROLLBACK_COMPLETE = "ROLLBACK_COMPLETE"
    ROLLBACK_FAILED = "ROLLBACK_FAILED"
    DELETE_IN_PROGRESS = "DELETE_IN_PROGRESS"
    DELETE_FAILED = "DELETE_FAILED"

    @property
    def settled(self) -> bool:
        return self.endswith("_COMPLETE")

    @property
    def failed(self) -> bool:
        return self.endswith("_FAILED")

    @property
    def busy(self) -> bool:
        return self.endswith("_IN_PROGRESS")

    @property
    def deleting(self) -> bool:
        return self.startswith("DELETE_")


_NEXT_IN_LINE = (Status.UPDATE_IN_PROGRESS, Status.ROLLBACK_IN_PROGRESS)
# A finished delete has no status: the record is gone.
ALLOWED_CHANGES: dict[Status, frozenset[Status]] = {
    before: frozenset({*after, Status.DELETE_IN_PROGRESS})
    for before, after in {
        Status.CREATE_IN_PROGRESS: (Status.CREATE_COMPLETE, Status.CREATE_FAILED, Status.UPDATE_IN_PROGRESS),
        Status.CREATE_COMPLETE: (Status.UPDATE_IN_PROGRESS,),
        Status.CREATE_FAILED: (),
        Status.UPDATE_IN_PROGRESS: (Status.UPDATE_COMPLETE, Status.UPDATE_FAILED, *_NEXT_IN_LINE),
        Status.UPDATE_COMPLETE: (Status.UPDATE_IN_PROGRESS,),
        Status.UPDATE_FAILED: (Status.UPDATE_IN_PROGRESS,),
        Status.ROLLBACK_IN_PROGRESS: (Status.ROLLBACK_COMPLETE, Status.ROLLBACK_FAILED, *_NEXT_IN_LINE),
        Status.ROLLBACK_COMPLETE: (Status.UPDATE_IN_PROGRESS,),
        Status.ROLLBACK_FAILED: (Status.UPDATE_IN_PROGRESS,),
        Status.DELETE_IN_PROGRESS: (Status.DELETE_FAILED,),
        Status.DELETE_FAILED: (),
    }.items()
}


def check_change(before: Status, after: Status) -> None:
    if after not in ALLOWED_CHANGES[before]:
        raise InvalidError(f"A cluster that is {before} cannot become {after}")
