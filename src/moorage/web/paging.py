"""A page of a list that is sorted by name, with the way to the pages before and after it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Generic, TypeVar

from moorage.model.errors import NotFoundError
from moorage.model.lookup import Page
from moorage.services.dashboard import PAGE_SIZE
from moorage.web.forms import Form

Item = TypeVar("Item")


@dataclass(frozen=True)
class Listing(Generic[Item]):
    rows: Sequence[Item]
    previous: str | None
    next: str | None
    """With `previous`, the marker of that page."""


def read(query: Form, find: Callable[[Page], Sequence[Item]], uuid: Callable[[Item], str]) -> Listing[Item]:
    """A marker that has been deleted since, or that has nothing beyond it, leads to the first page."""
    before, after = query.text("before"), query.text("after")
    try:
        found = find(Page(PAGE_SIZE + 1, before or after or None, "name", descending=bool(before)))
    except NotFoundError:
        found = []
    if not found:
        return read(Form({}), find, uuid) if before or after else Listing([], None, None)
    rows, has_more = found[:PAGE_SIZE], len(found) > PAGE_SIZE
    if before:
        return Listing(rows[::-1], uuid(rows[-1]) if has_more else None, uuid(rows[0]))
    return Listing(rows, uuid(rows[0]) if after else None, uuid(rows[-1]) if has_more else None)
