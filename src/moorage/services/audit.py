"""The audit trail."""

from moorage.model.audit import AuditEntry
from moorage.model.identity import Caller
from moorage.model.lookup import Page
from moorage.services.context import Context
from moorage.util import origin


def list_entries(context: Context, caller: Caller, project_id: str | None, page: Page) -> list[AuditEntry]:
    context.policy.require(caller, "audit:get_all")
    with context.database.read() as tx:
        return tx.audit.page(context.policy.project_scope(caller) or project_id, page)


def record(context: Context, outcome: str = "accepted", *, detail: str | None = None) -> None:
    """For a request that stores nothing else. Any other gets its entry with its first write."""
    if (request := origin.current.get()) and request.caller and (detail or not request.is_audited):
        request.detail, request.is_audited = detail or request.detail, True
        with context.database.write() as tx:
            tx.audit.add(request, outcome)
