"""What the tables' queries share: paging, and the passage between rows and frozen records."""

from typing import Any, TypeVar

import sqlalchemy as sa

from moorage.model.errors import InvalidError, NotFoundError
from moorage.model.lookup import Page, as_uuid
from moorage.store.column_types import Json

Record = TypeVar("Record")
Condition = sa.ColumnElement[bool]


def row_of(table: sa.Table, record: object) -> dict[str, Any]:
    return {column.name: getattr(record, column.name) for column in table.columns if column.name != "id"}


def changed(table: sa.Table, before: object, after: object) -> dict[str, Any]:
    old = vars(before)
    return {name: value for name, value in vars(after).items() if value != old.get(name) and name in table.c}


def records_of(kind: type[Record], result: sa.Result[Any]) -> list[Record]:
    """Each column becomes the attribute of its name. A frozen dataclass's constructor would take ten times as long."""
    names, records = tuple(result.keys()), []
    for row in result.all():
        records.append(record := object.__new__(kind))
        vars(record).update(zip(names, row, strict=True))
    return records


def named(table: sa.Table, reference: str) -> Condition:
    uuid = as_uuid(reference)
    return table.c.uuid == uuid if uuid else table.c.name == reference


def in_project(table: sa.Table, project_id: str | None) -> Condition:
    """None stands for every project."""
    return sa.true() if project_id is None else table.c.project_id == project_id


def select_page(connection: sa.Connection, table: sa.Table, where: Condition, page: Page) -> sa.Result[Any]:
    """The rows after the marker, by key and not by offset, so that a late page costs what the first does."""
    sortable = [column.name for column in table.columns if not isinstance(column.type, Json)]
    if page.sort_key not in sortable:
        raise InvalidError(f"Cannot sort by {page.sort_key!r}; the keys are {', '.join(sorted(sortable))}")
    column = table.c[page.sort_key]
    query = sa.select(table).where(where)
    if page.marker is not None:
        is_marker = table.c.id == page.marker if isinstance(page.marker, int) else table.c.uuid == page.marker
        marker = connection.execute(sa.select(column, table.c.id).where(where, is_marker)).first()
        if marker is None:
            raise NotFoundError(f"The marker {page.marker} names nothing in this list")
        query = query.where(_after(column, marker[0], table.c.id, marker[1], descending=page.descending))
    if page.descending:
        query = query.order_by(column.desc().nulls_last(), table.c.id.desc())
    else:
        query = query.order_by(column.asc().nulls_first(), table.c.id)
    return connection.execute(query.limit(page.limit))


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
