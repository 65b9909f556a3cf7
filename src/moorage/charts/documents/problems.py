"""What is wrong with the documents, and where. Problems are collected, so that the user sees them all at once."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

from moorage.model.errors import InvalidError

_MOST_SHOWN = 100


class Place(NamedTuple):
    file: str
    line: int | None = None
    parts: tuple[Any, ...] = ()
    """The places of what has been substituted into this text."""

    def __str__(self) -> str:
        return f"{self.file}:{self.line}" if self.line else self.file


@dataclass(frozen=True)
class Problem:
    place: Place
    message: str
    path: str = ""
    document: tuple[str, str] | None = None
    """Its schema and its name."""
    kind: Literal["syntax", "schema", "reference", "warning"] = "schema"

    def __str__(self) -> str:
        subject = f"{kind_of(self.document[0])} {self.document[1]}" if self.document else ""
        return ": ".join(part for part in (str(self.place), subject, self.path, self.message) if part)


class ManifestError(InvalidError):
    def __init__(self, problems: Sequence[Problem]) -> None:
        self.problems = problems
        errors = [str(problem) for problem in problems if problem.kind != "warning"]
        more = [f"and {len(errors) - _MOST_SHOWN} more"] if len(errors) > _MOST_SHOWN else []
        heading = [f"The documents have {len(errors)} problems:"] if len(errors) > 1 else []
        super().__init__("\n  ".join([*heading, *errors[:_MOST_SHOWN], *more]))


def kind_of(schema: str) -> str:
    return schema.split("/")[schema.count("/") > 0]
