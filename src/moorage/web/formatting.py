"""How times, states and diffs are put on a page."""

from collections.abc import Iterator, Sequence
from datetime import UTC, datetime, timedelta
from typing import NamedTuple

from moorage.model.operation import Event, Operation

_UNITS = (("year", 365 * 86400), ("day", 86400), ("hour", 3600), ("minute", 60))
_DOING = {"CREATE": "Creating", "UPDATE": "Updating", "ROLLBACK": "Rolling back", "DELETE": "Deleting"}
_SECTIONS = {
    "template": "Templates",
    "federation": "Federations",
    "maintenance": "Maintenance",
    "quota": "Quotas",
    "host": "Hosts",
    "pool": "Hosts",
}
_DIFF_KINDS = (("+++ ", "file"), ("--- ", "file"), ("@@", "hunk"), ("+", "added"), ("-", "removed"), ("", "same"))


class Step(NamedTuple):
    message: str
    lasted: timedelta | None
    start: float
    width: float
    """With `start`, in percent of the whole operation."""


def section(path: str) -> str:
    """The entry of the navigation that a page is under."""
    first = path.removeprefix("/ui/").partition("/")[0]
    return next((name for word, name in _SECTIONS.items() if word in first), "Clusters")


def status(value: str) -> tuple[str, str]:
    """The label and the tone for one of Magnum's statuses."""
    verb, _, stage = value.partition("_")
    if stage == "IN_PROGRESS":
        return _DOING[verb], "busy"
    if stage == "FAILED":
        return f"{verb.capitalize()} failed", "bad"
    return ("Rolled back", "warn") if verb == "ROLLBACK" else ("Ready", "good")


def action(operation: Operation) -> str:
    return operation.action.replace("-", " ").capitalize().replace("nodegroup", "node group").replace("e ca", "e CA")


def duration(span: timedelta) -> str:
    seconds = max(span.total_seconds(), 0)
    if seconds < 10:
        return f"{seconds:.1f} s"
    minutes, rest = divmod(int(seconds), 60)
    if minutes < 60:
        return f"{minutes} min {rest} s" if minutes else f"{rest} s"
    return f"{minutes // 60} h {minutes % 60} min"


def relative(time: datetime) -> str:
    seconds = (time - datetime.now(UTC)).total_seconds()
    for unit, size in _UNITS:
        if abs(seconds) >= size:
            amount = counted(round(abs(seconds) / size), unit)
            return f"in {amount}" if seconds > 0 else f"{amount} ago"
    return "in under a minute" if seconds > 1 else "just now"


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def elapsed(operation: Operation) -> timedelta:
    return (operation.finished_at or datetime.now(UTC)) - operation.created_at


def steps(events: Sequence[Event], operation: Operation) -> Iterator[Step]:
    """A step lasts until the next begins. The last event of a finished operation takes no time."""
    whole = max(elapsed(operation), timedelta(milliseconds=1))
    ends = [*(event.time for event in events[1:]), None if operation.state.finished else datetime.now(UTC)]
    for event, end in zip(events, ends, strict=False):
        lasted = end - event.time if end else None
        width = max(100 * (lasted / whole), 1) if lasted is not None else 0
        start = min(100 * ((event.time - operation.created_at) / whole), 100 - width)
        yield Step(event.message, lasted, round(max(start, 0), 1), round(width, 1))


def diff_lines(diff: str) -> Iterator[tuple[str, str]]:
    for line in diff.splitlines():
        yield next(kind for start, kind in _DIFF_KINDS if line.startswith(start)), line
