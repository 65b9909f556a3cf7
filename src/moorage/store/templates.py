from collections.abc import Collection

import sqlalchemy as sa

from moorage.model.lookup import Page, as_uuid
from moorage.model.template import Template
from moorage.pki.sealing import Sealer
from moorage.store import queries
from moorage.store.tables import template_addons, templates

# Built once: to build a query takes longer than to run it.
_IS_LISTED = templates.c.public & ~templates.c.hidden
_VISIBLE = (templates.c.project_id == sa.func.coalesce(sa.bindparam("project"), templates.c.project_id)) | _IS_LISTED
_BY_KEY = {
    key: sa.select(templates).where(templates.c[key] == sa.bindparam("key"), _VISIBLE) for key in ("uuid", "name")
}
_HAS_ADDONS = sa.select(sa.exists().where(template_addons.c.template_id == sa.bindparam("key")))
_BY_UUID = sa.select(templates).where(templates.c.uuid.in_(sa.bindparam("uuids", expanding=True)))


class Templates(queries.Repository):
    """`seen_by` is a project's id, or None to see everything."""

    def add(self, template: Template) -> None:
        self._execute(templates.insert(), queries.row_of(templates, template))

    def save(self, template: Template) -> None:
        self._execute(templates.update().filter_by(uuid=template.uuid), queries.row_of(templates, template))

    def find(self, reference: str, seen_by: str | None = None) -> list[Template]:
        uuid = as_uuid(reference)
        return self._records(Template, _BY_KEY["uuid" if uuid else "name"], key=uuid or reference, project=seen_by)

    def page(self, seen_by: str | None, page: Page) -> list[Template]:
        return self._page(Template, templates, queries.in_project(templates, seen_by) | _IS_LISTED, page)

    def by_uuid(self, uuids: Collection[str]) -> dict[str, Template]:
        return {template.uuid: template for template in self._records(Template, _BY_UUID, uuids=list(uuids))}

    def addons(self, uuid: str, sealer: Sealer) -> str | None:
        """Their values may hold passwords, so they are stored encrypted."""
        sealed = self._connection.scalar(sa.select(template_addons.c.sealed_package).filter_by(template_id=uuid))
        return sealer.unseal(sealed) if sealed else None

    def has_addons(self, uuid: str) -> bool:
        return bool(self._connection.scalar(_HAS_ADDONS, {"key": uuid}))

    def set_addons(self, uuid: str, package: str | None, sealer: Sealer) -> None:
        self._execute(template_addons.delete().filter_by(template_id=uuid))
        if package:
            self._execute(template_addons.insert(), {"template_id": uuid, "sealed_package": sealer.seal(package)})

    def delete(self, uuid: str) -> None:
        self._execute(templates.delete().where(templates.c.uuid == uuid))
