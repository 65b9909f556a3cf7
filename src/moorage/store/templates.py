from collections.abc import Collection

import sqlalchemy as sa

from moorage.model.lookup import Page
from moorage.model.template import Template
from moorage.store import queries
from moorage.store.tables import templates


class Templates:
    """`seen_by` is a project's id, or None to see everything."""

    def __init__(self, connection: sa.Connection) -> None:
        self._connection = connection

    def add(self, template: Template) -> None:
        self._connection.execute(templates.insert(), queries.row_of(templates, template))

    def save(self, template: Template) -> None:
        update = templates.update().where(templates.c.uuid == template.uuid)
        self._connection.execute(update, queries.row_of(templates, template))

    def find(self, reference: str, seen_by: str | None = None) -> list[Template]:
        query = sa.select(templates).where(queries.named(templates, reference), _visible(seen_by))
        return [_template(row) for row in self._connection.execute(query).mappings()]

    def page(self, seen_by: str | None, page: Page) -> list[Template]:
        return [_template(row) for row in queries.select_page(self._connection, templates, _visible(seen_by), page)]

    def labels(self, uuids: Collection[str]) -> dict[str, dict[str, str]]:
        query = sa.select(templates.c.uuid, templates.c.labels).where(templates.c.uuid.in_(uuids))
        return {row.uuid: row.labels for row in self._connection.execute(query)}

    def delete(self, uuid: str) -> None:
        self._connection.execute(templates.delete().where(templates.c.uuid == uuid))


def _visible(seen_by: str | None) -> queries.Condition:
    return queries.in_project(templates, seen_by) | (templates.c.public & ~templates.c.hidden)


def _template(row: sa.RowMapping) -> Template:
    return queries.record_of(Template, row)
