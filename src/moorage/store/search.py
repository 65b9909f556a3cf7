"""Searches and totals, for the dashboard. A `project_id` of None stands for every project."""

from collections.abc import Collection
from dataclasses import dataclass
from datetime import datetime
from typing import Literal, NamedTuple

import sqlalchemy as sa

from moorage.model.cluster import MASTER_ROLE
from moorage.model.lookup import MAX_PAGE_SIZE
from moorage.model.operation import Event, State
from moorage.model.status import Status
from moorage.store import queries
from moorage.store.tables import clusters, events, joined_clusters, nodegroups, operations, projects, quotas, templates

Condition = Literal["busy", "troubled"]


def _last_apply(column: str) -> sa.ScalarSelect[str]:
    """A cluster's status says nothing of its applies."""
    is_apply = (operations.c.action == "apply") & operations.c.state.in_([State.SUCCEEDED, State.FAILED])
    query = sa.select(operations.c[column]).where(operations.c.cluster_id == clusters.c.uuid, is_apply)
    return query.order_by(operations.c.id.desc()).limit(1).scalar_subquery()


_APPLY_FAILED = _last_apply("state") == State.FAILED
_CONDITIONS = {
    "busy": clusters.c.status.in_([status for status in Status if status.busy]),
    "troubled": clusters.c.status.in_([status for status in Status if status.failed])
    | _APPLY_FAILED
    | (
        clusters.c.status.in_([status for status in Status if status.settled])
        & (clusters.c.health_status == "UNHEALTHY")
    ),
}
_PROJECT = sa.func.coalesce(projects.c.name, clusters.c.project_id)
_WITH_PROJECT = clusters.outerjoin(projects, projects.c.id == clusters.c.project_id)
_JOINED = _WITH_PROJECT.join(templates, templates.c.uuid == clusters.c.cluster_template_id)
_SHOWN = clusters.c["uuid", "name", "status", "status_reason", "health_status", "coe_version", "driver", "created_at"]
_SEARCHED = (*clusters.c["name", "coe_version", "driver"], templates.c.name, _PROJECT)


@dataclass(frozen=True)
class ClusterRow:
    uuid: str
    name: str
    status: Status
    status_reason: str | None
    health_status: str | None
    coe_version: str | None
    driver: str
    created_at: datetime
    stopped_at: datetime | None
    apply_failed: bool | None
    template: str
    project: str
    master_count: int
    node_count: int


class Brief(NamedTuple):
    uuid: str
    name: str
    project_id: str


class Totals(NamedTuple):
    clusters: int
    busy: int
    troubled: int


class Usage(NamedTuple):
    project_id: str
    project: str
    used: int
    limit: int


def count(connection: sa.Connection, project_id: str | None, terms: str, condition: Condition | None) -> int:
    query = sa.select(sa.func.count()).select_from(_JOINED).where(_matching(project_id, terms, condition))
    return connection.execute(query).scalar_one()


def find(
    connection: sa.Connection, project_id: str | None, terms: str, condition: Condition | None, skip: int, limit: int
) -> list[ClusterRow]:
    """The newest first."""
    is_master = nodegroups.c.role == MASTER_ROLE
    query = sa.select(
        *_SHOWN,
        clusters.c.stopped_at,
        _APPLY_FAILED.label("apply_failed"),
        templates.c.name.label("template"),
        _PROJECT.label("project"),
        _size(is_master).label("master_count"),
        _size(~is_master).label("node_count"),
    )
    query = query.select_from(_JOINED).where(_matching(project_id, terms, condition))
    rows = connection.execute(query.order_by(clusters.c.id.desc()).offset(skip).limit(limit))
    return queries.records_of(ClusterRow, rows)


def totals(connection: sa.Connection, project_id: str | None) -> Totals:
    counts = [sa.func.count(sa.case((condition, 1))) for condition in _CONDITIONS.values()]
    query = sa.select(sa.func.count(), *counts).select_from(clusters).where(queries.in_project(clusters, project_id))
    return Totals._make(connection.execute(query).one())


def usage(connection: sa.Connection, project_id: str | None, default: int) -> list[Usage]:
    """Of the projects that have a cluster or a quota of their own."""
    ids = sa.union(
        *(sa.select(table.c.project_id).where(queries.in_project(table, project_id)) for table in (clusters, quotas))
    ).subquery()
    key = ids.c.project_id
    used = sa.select(sa.func.count()).where(clusters.c.project_id == key).scalar_subquery()
    query = sa.select(key, sa.func.coalesce(projects.c.name, key), used, sa.func.coalesce(quotas.c.hard_limit, default))
    joined = ids.outerjoin(projects, projects.c.id == key).outerjoin(quotas, quotas.c.project_id == key)
    return [Usage(*row) for row in connection.execute(query.select_from(joined))]


def failed_apply(connection: sa.Connection, cluster_id: str) -> str | None:
    """The UUID of the cluster's last apply, if that has failed."""
    return connection.scalar(sa.select(_last_apply("uuid")).where(clusters.c.uuid == cluster_id, _APPLY_FAILED))


def project_name(connection: sa.Connection, project_id: str) -> str:
    """Keystone's projects are known only by their ids."""
    return connection.scalar(sa.select(projects.c.name).filter_by(id=project_id)) or project_id


def briefs(connection: sa.Connection, project_id: str | None, where: queries.Condition) -> list[Brief]:
    query = sa.select(*clusters.c["uuid", "name", "project_id"]).where(queries.in_project(clusters, project_id), where)
    return [Brief(*row) for row in connection.execute(query.order_by(clusters.c.name).limit(MAX_PAGE_SIZE))]


def among(uuids: Collection[str]) -> queries.Condition:
    return clusters.c.uuid.in_(uuids)


def made_from(template_id: str) -> queries.Condition:
    return clusters.c.cluster_template_id == template_id


def free_to_join() -> queries.Condition:
    kubernetes = sa.select(templates.c.uuid).filter_by(coe="kubernetes")
    is_free = clusters.c.uuid.not_in(sa.select(joined_clusters.c.cluster_id))
    return is_free & clusters.c.cluster_template_id.in_(kubernetes)


def clusters_by_template(connection: sa.Connection, project_id: str | None, uuids: Collection[str]) -> dict[str, int]:
    template = clusters.c.cluster_template_id
    query = sa.select(template, sa.func.count()).where(queries.in_project(clusters, project_id), template.in_(uuids))
    return dict(connection.execute(query.group_by(template)).all())


def last_events(connection: sa.Connection, operation_id: str, limit: int) -> tuple[list[Event], int, str]:
    """With the number of those before them, and the message of the very first."""
    of_operation = events.c.operation_id == operation_id
    query = sa.select(events.c.time, events.c.message).where(of_operation)
    found = [Event(*row) for row in connection.execute(query.order_by(events.c.id.desc()).limit(limit))][::-1]
    if len(found) < limit:
        return found, 0, found[0].message if found else ""
    total = connection.execute(sa.select(sa.func.count()).where(of_operation)).scalar_one()
    return found, total - limit, connection.execute(query.order_by(events.c.id).limit(1)).one().message


def _size(which: queries.Condition) -> sa.ScalarSelect[int]:
    total = sa.func.coalesce(sa.func.sum(nodegroups.c.node_count), 0)
    return sa.select(total).where(nodegroups.c.cluster_id == clusters.c.uuid, which).scalar_subquery()


def _matching(project_id: str | None, terms: str, condition: Condition | None) -> queries.Condition:
    """Every word must be found. A short one would match UUIDs by chance, so those need eight characters."""
    each = [
        sa.or_(
            *(column.icontains(word, autoescape=True) for column in _SEARCHED),
            clusters.c.uuid.istartswith(word, autoescape=True) if len(word) >= 8 else sa.false(),
        )
        for word in terms.split()
    ]
    return sa.and_(queries.in_project(clusters, project_id), _CONDITIONS[condition] if condition else sa.true(), *each)
