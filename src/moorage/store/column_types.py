"""Columns that give the model's own types, so that a row needs no second pass."""

import json
from collections.abc import Callable
from datetime import UTC, datetime
from enum import StrEnum
from typing import Any

import sqlalchemy as sa
from msgspec.json import decode


class UtcTime(sa.TypeDecorator[datetime]):
    """SQLite drops time zones, so every database stores plain UTC."""

    impl = sa.DateTime
    cache_ok = True

    def process_bind_param(self, value: datetime | None, dialect: sa.Dialect) -> datetime | None:
        return value and value.astimezone(UTC).replace(tzinfo=None)

    def result_processor(self, dialect: sa.Dialect, coltype: Any) -> Callable[[Any], datetime | None]:
        return lambda value: None if value is None else datetime.fromisoformat(f"{value}+00:00")


class Prose(sa.TypeDecorator[str]):
    """Text that may quote a log. PostgreSQL takes no NUL, and no database takes half of a surrogate pair."""

    impl = sa.String
    cache_ok = True

    def process_bind_param(self, value: str | None, dialect: sa.Dialect) -> str | None:
        return value and value.replace("\0", "").encode(errors="replace").decode()


class Word(sa.TypeDecorator[StrEnum]):
    impl = sa.String
    cache_ok = True

    def __init__(self, kind: type[StrEnum]) -> None:
        super().__init__()
        self.kind = kind

    def result_processor(self, dialect: sa.Dialect, coltype: Any) -> Callable[[Any], StrEnum]:
        return {item.value: item for item in self.kind}.__getitem__


class Json(sa.TypeDecorator[Any]):
    """JSON as plain text, the same on every database. `shape` makes the model's value out of the plain one."""

    impl = sa.Text
    cache_ok = True

    def __init__(self, shape: Callable[[Any], object] | None = None) -> None:
        super().__init__()
        self.shape = shape

    def process_bind_param(self, value: Any, dialect: sa.Dialect) -> str:
        return json.dumps(value)

    def result_processor(self, dialect: sa.Dialect, coltype: Any) -> Callable[[Any], Any]:
        # A page of clusters holds a thousand of these, and json.loads would take half its time.
        shape = self.shape
        return (lambda text: shape(decode(text))) if shape else decode
