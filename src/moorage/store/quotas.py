from datetime import UTC, datetime

import sqlalchemy as sa

from moorage.model.lookup import Page
from moorage.model.quota import Quota
from moorage.store import queries
from moorage.store.tables import clusters, quotas

_PROJECT = sa.bindparam("project", type_=sa.String)
_USE = sa.select(
    sa.select(sa.func.count()).where(clusters.c.project_id == _PROJECT).scalar_subquery(),
    sa.select(quotas.c.hard_limit).where(quotas.c.project_id == _PROJECT).scalar_subquery(),
)


class Quotas(queries.Repository):
    def get(self, project_id: str) -> Quota | None:
        return next(iter(self.page(project_id, Page())), None)

    def use(self, project_id: str, default: int) -> tuple[int, int]:
        """The project's clusters, and its limit."""
        used, limit = self._execute(_USE, {"project": project_id}).one()
        return used, default if limit is None else limit

    def page(self, project_id: str | None, page: Page) -> list[Quota]:
        return self._page(Quota, quotas, queries.in_project(quotas, project_id), page)

    def put(self, project_id: str, hard_limit: int) -> Quota:
        now = datetime.now(UTC)
        if self.get(project_id):
            statement = quotas.update().where(quotas.c.project_id == project_id).values(updated_at=now)
        else:
            statement = quotas.insert().values(project_id=project_id, created_at=now)  # type: ignore[assignment]
        row = self._execute(statement.values(hard_limit=hard_limit).returning(quotas)).mappings().one()
        return Quota(**row)

    def add(self, quota: Quota) -> None:
        self._execute(quotas.insert(), queries.row_of(quotas, quota))

    def delete(self, project_id: str) -> None:
        self._execute(quotas.delete().where(quotas.c.project_id == project_id))
