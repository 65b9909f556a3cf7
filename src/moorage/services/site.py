"""Figures about the service as a whole."""

from moorage.model.identity import Caller
from moorage.model.lookup import Page
from moorage.model.site import AuditEntry, Heartbeat
from moorage.services import quotas
from moorage.services.context import Context
from moorage.store import totals as store_totals
from moorage.store.totals import Totals
from moorage.util import origin


def count_clusters(context: Context, caller: Caller, project: str | None) -> tuple[int, int]:
    """The clusters and their nodes, masters included. An admin who names no project gets the total."""
    context.policy.require(caller, "stats:get_all")
    with context.database.read() as tx:
        project_id = quotas.own_or_admin(context, tx, caller, project) if project else context.policy.reach(caller)
        return tx.clusters.count(project_id)


def list_heartbeats(context: Context, caller: Caller) -> list[Heartbeat]:
    context.policy.require(caller, "magnum-service:get_all")
    with context.database.read() as tx:
        return tx.heartbeats.all()


def list_audit(context: Context, caller: Caller, project_id: str | None, page: Page) -> list[AuditEntry]:
    context.policy.require(caller, "audit:get_all")
    with context.database.read() as tx:
        return tx.audit.page(context.policy.reach(caller) or project_id, page)


def audit(context: Context, outcome: str = "accepted", *, detail: str | None = None) -> None:
    """For a request that stores nothing else. Any other gets its entry with its first write."""
    if (request := origin.current.get()) and request.caller and (detail or not request.is_audited):
        request.detail, request.is_audited = detail or request.detail, True
        with context.database.write() as tx:
            tx.audit.add(request, outcome)


def totals(context: Context) -> tuple[Totals, list[Heartbeat]]:
    """They name no cluster and no project."""
    with context.database.read() as tx:
        return store_totals.totals(tx.connection), tx.heartbeats.all()


def check_ready(context: Context) -> None:
    with context.database.read() as tx:
        context.replica.check_claim(tx)
