from collections.abc import Collection

import sqlalchemy as sa

from moorage.model.lookup import Page
from moorage.model.template import Template
from moorage.store import queries
from moorage.store.tables import templates

_LABELS = sa.select(templates.c.uuid, templates.c.labels).where(
    templates.c.uuid.in_(sa.bindparam("uuids", expanding=True))
)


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
        return queries.records_of(Template, self._connection.execute(query))

    def page(self, seen_by: str | None, page: Page) -> list[Template]:
        return queries.records_of(Template, queries.select_page(self._connection, templates, _visible(seen_by), page))

    def labels(self, uuids: Collection[str]) -> dict[str, dict[str, str]]:
        return dict(self._connection.execute(_LABELS, {"uuids": list(uuids)}).all())

    def delete(self, uuid: str) -> None:
        self._connection.execute(templates.delete().where(templates.c.uuid == uuid))


def _visible(seen_by: str | None) -> queries.Condition:
    return queries.in_project(templates, seen_by) | (templates.c.public & ~templates.c.hidden)
