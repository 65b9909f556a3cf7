import uuid
from datetime import UTC, datetime

import sqlalchemy as sa

from moorage.model.audit import AuditEntry
from moorage.model.lookup import Page
from moorage.store import queries
from moorage.store.tables import audit
from moorage.util.origin import Origin


class Audit:
    def __init__(self, connection: sa.Connection) -> None:
        self._connection = connection

    def add(self, request: Origin, outcome: str) -> None:
        assert request.caller
        who = {name: getattr(request.caller, name) for name in ("user_id", "user_name", "project_id")}
        what = {name: getattr(request, name) for name in ("request_id", "action", "call", "subject", "detail")}
        entry = {"uuid": str(uuid.uuid4()), "created_at": datetime.now(UTC), "outcome": outcome}
        self._connection.execute(audit.insert(), who | what | entry)

    def page(self, project_id: str | None, page: Page) -> list[AuditEntry]:
        where = queries.in_project(audit, project_id)
        return queries.records_of(AuditEntry, queries.select_page(self._connection, audit, where, page))

    def prune(self, before: datetime) -> None:
        self._connection.execute(audit.delete().where(audit.c.created_at < before))
