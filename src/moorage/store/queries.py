"""What the tables' queries share: paging, and the passage between rows and frozen records."""

import sys
from itertools import compress
from typing import Any, TypeVar

import sqlalchemy as sa

from moorage.model.errors import InvalidError, NotFoundError
from moorage.model.lookup import Page, as_uuid
from moorage.store.column_types import Json

Record = TypeVar("Record")
Condition = sa.ColumnElement[bool]
Select = sa.Select[*tuple[Any, ...]]


class Repository:
    """One subject's queries, within a transaction."""

    def __init__(self, connection: sa.Connection) -> None:
        self._connection, self._execute = connection, connection.execute

    def _records(self, kind: type[Record], query: Select, **parameters: object) -> list[Record]:
        return records_of(kind, self._execute(query, parameters))

    def _page(self, kind: type[Record], table: sa.Table, where: Condition, page: Page) -> list[Record]:
        query = first_page(sa.select(table).where(where), table, page)
        return self._records(kind, self._after_marker(query, table, page))

    def _after_marker(self, query: Select, table: sa.Table, page: Page) -> Select:
        """By key and not by offset, so that a late page costs what the first does."""
        if page.marker is None:
            return query
        column = table.c[page.sort_key]
        is_marker = table.c.id == page.marker if isinstance(page.marker, int) else table.c.uuid == page.marker
        marker = self._execute(query.with_only_columns(column, table.c.id).where(is_marker)).first()
        if marker is None:
            raise NotFoundError(f"The marker {page.marker} names nothing in this list")
        return query.where(_after(column, marker[0], table.c.id, marker[1], descending=page.descending))


def row_of(table: sa.Table, record: object) -> dict[str, Any]:
    return {column.name: getattr(record, column.name) for column in table.columns if column.name != "id"}


def changed(table: sa.Table, before: object, after: object) -> dict[str, Any]:
    old = vars(before)
    return {name: value for name, value in vars(after).items() if value != old.get(name) and name in table.c}


def records_of(kind: type[Record], result: sa.Result[Any]) -> list[Record]:
    """`kind` is a dataclass. Each of its fields takes the column of its name."""
    return [kind(**values) for values in fields_of(kind, result)]


def fields_of(kind: type[Any], result: sa.Result[Any]) -> list[dict[str, Any]]:
    # Python matches interned strings to keywords far faster than it does SQLAlchemy's own.
    names = [sys.intern(str(name)) for name in result.keys()]  # noqa: SIM118 (it is no mapping)
    is_field = [name in kind.__dataclass_fields__ for name in names]
    return [dict(compress(zip(names, row, strict=True), is_field)) for row in result.all()]


def named(table: sa.Table, reference: str) -> Condition:
    uuid = as_uuid(reference)
    return table.c.uuid == uuid if uuid else table.c.name == reference


def in_project(table: sa.Table, project_id: str | None) -> Condition:
    """None stands for every project."""
    return sa.true() if project_id is None else table.c.project_id == project_id


def first_page(query: Select, table: sa.Table, page: Page) -> Select:
    sortable = [column.name for column in table.columns if not isinstance(column.type, Json)]
    if page.sort_key not in sortable:
        raise InvalidError(f"Cannot sort by {page.sort_key!r}; the keys are {', '.join(sorted(sortable))}")
    column = table.c[page.sort_key]
    if page.descending:
        return query.order_by(column.desc().nulls_last(), table.c.id.desc()).limit(page.limit)
    return query.order_by(column.asc().nulls_first(), table.c.id).limit(page.limit)


def _after(column: sa.Column[Any], value: Any, ids: sa.Column[int], last_id: int, *, descending: bool) -> Condition:
    """Null sorts below every value."""
    later_id = ids < last_id if descending else ids > last_id
    if column is ids:
        return later_id
    if value is None:
        return sa.or_(column.is_(None) & later_id, sa.false() if descending else column.is_not(None))
    bound = sa.literal(value, column.type)
    beyond = sa.or_(column < bound, column.is_(None)) if descending else column > bound
    return sa.or_(beyond, (column == bound) & later_id)
