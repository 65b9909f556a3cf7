"""Figures about the service as a whole."""

from moorage.model.heartbeat import Heartbeat
from moorage.model.identity import Caller
from moorage.services import quotas
from moorage.services.context import Context
from moorage.store import totals as store_totals
from moorage.store.totals import Totals


def count_clusters(context: Context, caller: Caller, project: str | None) -> tuple[int, int]:
    """The clusters and their nodes, masters included. An admin who names no project gets the total."""
    context.policy.require(caller, "stats:get_all")
    with context.database.read() as tx:
        if project:
            return tx.clusters.count(quotas.own_or_admin(context, tx, caller, project))
        return tx.clusters.count(context.policy.project_scope(caller))


def list_heartbeats(context: Context, caller: Caller) -> list[Heartbeat]:
    context.policy.require(caller, "magnum-service:get_all")
    with context.database.read() as tx:
        return tx.heartbeats.all()


def totals(context: Context) -> tuple[Totals, list[Heartbeat]]:
    """They name no cluster and no project."""
    with context.database.read() as tx:
        return store_totals.totals(tx.connection), tx.heartbeats.all()


def check_ready(context: Context) -> None:
    context.replica.check_claim(is_alive=context.replica.id in context.replica.living())
