from datetime import datetime
from typing import NamedTuple

import sqlalchemy as sa

from moorage.model.schedule import DeferredUpgrade, Schedule
from moorage.store import queries
from moorage.store.tables import clusters, deferred_upgrades, nodegroups, schedules


class Agenda(NamedTuple):
    """All that decides what is due for one cluster."""

    name: str
    stopped_at: datetime | None
    certified_at: datetime | None
    schedule: Schedule
    upgrade: DeferredUpgrade | None


class Schedules(queries.Repository):
    def get(self, cluster_id: str) -> Schedule:
        found = self._records(Schedule, sa.select(schedules).filter_by(cluster_id=cluster_id))
        return found[0] if found else Schedule(cluster_id=cluster_id)

    def save(self, schedule: Schedule) -> None:
        self._replace(schedules, schedule.cluster_id, schedule)

    def upgrade_of(self, cluster_id: str) -> DeferredUpgrade | None:
        query = sa.select(deferred_upgrades).filter_by(cluster_id=cluster_id)
        return next(iter(self._records(DeferredUpgrade, query)), None)

    def set_upgrade(self, cluster_id: str, upgrade: DeferredUpgrade | None) -> None:
        self._replace(deferred_upgrades, cluster_id, upgrade)

    def to_look_at(self, now: datetime) -> list[tuple[Schedule, str | None]]:
        """The schedules that are due, or that have a deferred upgrade, each with its cluster's host."""
        deferred = sa.select(deferred_upgrades.c.cluster_id).where(deferred_upgrades.c.problem.is_(None))
        awake = ((schedules.c.next_snapshot_at <= now) | schedules.c.cluster_id.in_(deferred)) & (
            clusters.c.stopped_at.is_(None)
        )
        query = sa.select(schedules, clusters.c.host).join(clusters).where(awake | (schedules.c.next_power_at <= now))
        rows = [dict(row) for row in self._execute(query).mappings()]
        return [(Schedule(**{key: row[key] for key in row if key != "host"}), row["host"]) for row in rows]

    def agendas(self, project_id: str | None, cluster_id: str | None) -> list[Agenda]:
        chosen = queries.in_project(clusters, project_id) & (clusters.c.uuid == cluster_id if cluster_id else sa.true())
        found = {
            item.cluster_id: item for item in self._records(Schedule, sa.select(schedules).join(clusters).where(chosen))
        }
        upgrades = self._records(DeferredUpgrade, sa.select(deferred_upgrades).join(clusters).where(chosen))
        deferred = {item.cluster_id: item for item in upgrades}
        facts = clusters.c["uuid", "name", "stopped_at"]
        query = (
            sa.select(*facts, sa.func.min(nodegroups.c.certified_at)).join(nodegroups).where(chosen).group_by(*facts)
        )
        return [
            Agenda(name, stopped_at, certified_at, found.get(uuid) or Schedule(cluster_id=uuid), deferred.get(uuid))
            for uuid, name, stopped_at, certified_at in map(tuple, self._execute(query))
        ]

    def _replace(self, table: sa.Table, cluster_id: str, record: object) -> None:
        self._execute(table.delete().filter_by(cluster_id=cluster_id))
        if record:
            self._execute(table.insert(), queries.row_of(table, record))
