from datetime import UTC, datetime

import sqlalchemy as sa

from moorage.model.lookup import Page
from moorage.model.quota import Quota
from moorage.store import queries
from moorage.store.tables import quotas


class Quotas:
    def __init__(self, connection: sa.Connection) -> None:
        self._connection = connection

    def get(self, project_id: str) -> Quota | None:
        return next(iter(self.page(project_id, Page())), None)

    def page(self, project_id: str | None, page: Page) -> list[Quota]:
        where = queries.in_project(quotas, project_id)
        return queries.records_of(Quota, queries.select_page(self._connection, quotas, where, page))

    def put(self, project_id: str, hard_limit: int) -> Quota:
        now = datetime.now(UTC)
        if self.get(project_id):
            statement = quotas.update().where(quotas.c.project_id == project_id).values(updated_at=now)
        else:
            statement = quotas.insert().values(project_id=project_id, created_at=now)  # type: ignore[assignment]
        row = self._connection.execute(statement.values(hard_limit=hard_limit).returning(quotas)).mappings().one()
        return Quota(**row)

    def delete(self, project_id: str) -> None:
        self._connection.execute(quotas.delete().where(quotas.c.project_id == project_id))
