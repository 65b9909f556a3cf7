import uuid
from datetime import UTC, datetime

from moorage.model.audit import AuditEntry
from moorage.model.lookup import Page
from moorage.store import queries
from moorage.store.tables import audit
from moorage.util.origin import Origin


class Audit(queries.Repository):
    def add(self, request: Origin, outcome: str) -> None:
        assert request.caller
        who = {name: getattr(request.caller, name) for name in ("user_id", "user_name", "project_id")}
        what = {name: getattr(request, name) for name in ("request_id", "action", "call", "subject", "detail")}
        entry = {"uuid": str(uuid.uuid4()), "created_at": datetime.now(UTC), "outcome": outcome}
        self._execute(audit.insert(), who | what | entry)

    def page(self, project_id: str | None, page: Page) -> list[AuditEntry]:
        return self._page(AuditEntry, audit, queries.in_project(audit, project_id), page)

    def prune(self, before: datetime) -> None:
        self._execute(audit.delete().where(audit.c.created_at < before))
