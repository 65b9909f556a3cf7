"""Figures over all projects, for monitoring."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import UTC, datetime

import sqlalchemy as sa

from moorage.model.operation import State
from moorage.model.schedule import OVERDUE_AFTER
from moorage.store.tables import cluster_keys, clusters, nodegroups, operations, schedules


@dataclass(frozen=True, kw_only=True)
class Totals:
    clusters: Mapping[tuple[str, str, str], int]
    """By driver, status and health."""
    unfinished: Mapping[tuple[str, str], int]
    """By action and state."""
    oldest_queued: datetime | None
    first_ca_expiry: datetime | None
    oldest_node_certificate: datetime | None
    stopped: int
    failed_snapshots: int
    overdue_snapshots: int
    """This and the two fields above are numbers of clusters."""


def totals(connection: sa.Connection) -> Totals:
    kinds, work = clusters.c["driver", "status", "health_status"], operations.c["action", "state"]
    by_kind = connection.execute(sa.select(*kinds, sa.func.count()).group_by(*kinds))
    unfinished = operations.c.state.in_([State.QUEUED, State.RUNNING])
    by_work = connection.execute(sa.select(*work, sa.func.count()).where(unfinished).group_by(*work))
    queued = sa.select(sa.func.min(operations.c.created_at)).where(operations.c.state == State.QUEUED)
    count = sa.select(sa.func.count()).select_from(clusters)
    is_overdue = (schedules.c.next_snapshot_at < datetime.now(UTC) - OVERDUE_AFTER) & clusters.c.stopped_at.is_(None)
    return Totals(
        stopped=connection.scalar(count.where(clusters.c.stopped_at.is_not(None))) or 0,
        failed_snapshots=connection.scalar(count.where(clusters.c.snapshot_problem.startswith("failed"))) or 0,
        overdue_snapshots=connection.scalar(count.join(schedules).where(is_overdue)) or 0,
        clusters={(row[0], str(row[1]), row[2] or "NONE"): row[3] for row in by_kind},
        unfinished={(str(row[0]), str(row[1])): row[2] for row in by_work},
        oldest_queued=connection.scalar(queued),
        first_ca_expiry=connection.scalar(sa.select(sa.func.min(cluster_keys.c.expires_at))),
        oldest_node_certificate=connection.scalar(sa.select(sa.func.min(nodegroups.c.certified_at))),
    )
