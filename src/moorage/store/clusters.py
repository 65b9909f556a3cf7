from collections import defaultdict
from collections.abc import Collection
from dataclasses import replace
from datetime import UTC, datetime
from functools import cache, lru_cache
from typing import Any, cast

import sqlalchemy as sa

from moorage.model.cluster import MASTER_ROLE, Cluster, NodeGroup
from moorage.model.lookup import Page, as_uuid
from moorage.model.overview import ClusterOverview
from moorage.model.status import check_change
from moorage.store import queries
from moorage.store.column_types import Json
from moorage.store.tables import clusters, nodegroups, templates

# Built once: to build a query takes longer than to run it.
_IN_PROJECT = clusters.c.project_id == sa.func.coalesce(sa.bindparam("project"), clusters.c.project_id)
_GROUPS = (
    sa.select(nodegroups)
    .where(nodegroups.c.cluster_id.in_(sa.bindparam("uuids", expanding=True)))
    .order_by(nodegroups.c.id)
)
_UPDATE, _UPDATE_GROUP = (table.update().where(table.c.uuid == sa.bindparam("key")) for table in (clusters, nodegroups))
# An overview is one row. Its groups come as a JSON list of [id, is_master, node_count, node_addresses].
# It is plain SQL, since each bound constant would be processed again on every request.
_GROUP_JSON = sa.literal_column(
    f"'[' || nodegroups.id || CASE nodegroups.role WHEN '{MASTER_ROLE}' THEN ',true,' ELSE ',false,' END"
    " || nodegroups.node_count || ',' || nodegroups.node_addresses || ']'",
    sa.Text,
)
_OPEN, _COMMA, _CLOSE = (cast(Any, sa.literal_column(f"'{mark}'", sa.Text)) for mark in "[,]")
_GROUPS_JSON = sa.type_coerce(_OPEN + sa.func.aggregate_strings(_GROUP_JSON, _COMMA) + _CLOSE, Json())
_CLUSTERS = sa.select(clusters)
_OVERVIEWS = sa.select(
    sa.select(_GROUPS_JSON).where(nodegroups.c.cluster_id == clusters.c.uuid).label("groups"),
    sa.select(templates.c.labels).where(templates.c.uuid == clusters.c.cluster_template_id).label("template_labels"),
    *(clusters.c[name] for name in ClusterOverview.__struct_fields__ if name in clusters.c),
)


class Clusters(queries.Repository):
    """Clusters with their node groups. A `project_id` of None stands for every project."""

    def add(self, cluster: Cluster) -> None:
        self._execute(clusters.insert(), queries.row_of(clusters, cluster))
        self._execute(nodegroups.insert(), [queries.row_of(nodegroups, item) for item in cluster.nodegroups])

    def get(self, uuid: str) -> Cluster | None:
        return next(iter(self.find(uuid, None)), None)

    def find(self, reference: str, project_id: str | None) -> list[Cluster]:
        return self._with_groups(self._named(_CLUSTERS, reference, project_id))

    def overviews(self, reference: str, project_id: str | None) -> list[ClusterOverview]:
        return _overviews(self._named(_OVERVIEWS, reference, project_id))

    def page(self, project_id: str | None, page: Page) -> list[ClusterOverview]:
        query = _first_page(project_id, replace(page, marker=None))
        return _overviews(self._execute(self._after_marker(query, clusters, page)))

    def faults(self, uuid: str) -> dict[str, str]:
        """The reason of each group that has failed, by its name."""
        groups = self.nodegroup_page(uuid, None, Page())
        return {group.name: group.status_reason or "" for group in groups if group.status.failed}

    def of_drivers(self, drivers: Collection[str], after: str = "", limit: int = 200) -> list[Cluster]:
        """The next few, in the order of their UUIDs."""
        query = sa.select(clusters).where(clusters.c.driver.in_(drivers), clusters.c.uuid > after)
        return self._with_groups(self._execute(query.order_by(clusters.c.uuid).limit(limit)))

    def names_using(self, template_id: str) -> list[tuple[str, str]]:
        """Each with its project's id."""
        using = sa.select(nodegroups.c.cluster_id).where(nodegroups.c.template_id == template_id)
        query = sa.select(clusters.c.name, clusters.c.project_id).where(clusters.c.uuid.in_(using))
        return [(row.name, row.project_id) for row in self._execute(query)]

    def nodegroup_page(self, cluster_id: str, role: str | None, page: Page) -> list[NodeGroup]:
        where = (nodegroups.c.cluster_id == cluster_id) & (nodegroups.c.role == role if role else sa.true())
        return self._page(NodeGroup, nodegroups, where, page)

    def count(self, project_id: str | None) -> tuple[int, int]:
        """The clusters, and their nodes."""
        totals = sa.func.count(nodegroups.c.cluster_id.distinct()), sa.func.sum(nodegroups.c.node_count)
        row = self._execute(sa.select(*totals).where(queries.in_project(nodegroups, project_id))).one()
        return row[0], row[1] or 0

    def save(self, before: Cluster, after: Cluster, *, only_observed: bool = False) -> None:
        """Write what differs. `before` must have been read in this transaction."""
        if after == before:
            return
        if after.status is not before.status:
            check_change(before.status, after.status)
        touched = {} if only_observed else {"updated_at": datetime.now(UTC)}
        if changed := queries.changed(clusters, before, after) | touched:
            self._execute(_UPDATE, changed | {"key": after.uuid})
        old_groups = {group.uuid: group for group in before.nodegroups}
        for group in after.nodegroups:
            old = old_groups.pop(group.uuid, None)
            if old is None:
                self._execute(nodegroups.insert(), queries.row_of(nodegroups, group))
            elif changed := queries.changed(nodegroups, old, group):
                self._execute(_UPDATE_GROUP, changed | touched | {"key": group.uuid})
        for uuid in old_groups:
            self._execute(nodegroups.delete().where(nodegroups.c.uuid == uuid))

    def move_all_to(self, host: str) -> None:
        """For a database that has one server, whose machine may have been renamed."""
        self._execute(clusters.update().where(clusters.c.host != host).values(host=host))

    def host_of(self, uuid: str) -> str | None:
        host: str | None = self._connection.scalar(sa.select(clusters.c.host).filter_by(uuid=uuid))
        return host

    def delete(self, uuid: str) -> None:
        """Its groups and keys go with it."""
        self._execute(clusters.delete().where(clusters.c.uuid == uuid))

    def _with_groups(self, result: sa.Result[Any]) -> list[Cluster]:
        found, groups = queries.fields_of(Cluster, result), defaultdict(list)
        if found:
            for group in self._records(NodeGroup, _GROUPS, uuids=[fields["uuid"] for fields in found]):
                groups[group.cluster_id].append(group)
        return [Cluster(**fields, nodegroups=tuple(groups[fields["uuid"]])) for fields in found]

    def _named(self, query: queries.Select, reference: str, project_id: str | None) -> sa.Result[Any]:
        uuid = as_uuid(reference)
        parameters = {"key": uuid or reference, "project": project_id}
        return self._execute(_by_key(query, "uuid" if uuid else "name"), parameters)


@cache
def _by_key(query: queries.Select, column: str) -> queries.Select:
    return query.where(clusters.c[column] == sa.bindparam("key"), _IN_PROJECT)


@lru_cache(128)
def _first_page(project_id: str | None, page: Page) -> queries.Select:
    return queries.first_page(_OVERVIEWS.where(queries.in_project(clusters, project_id)), clusters, page)


def _overviews(result: sa.Result[Any]) -> list[ClusterOverview]:
    found: list[ClusterOverview] = []
    columns: list[Any]
    for groups, *columns in result.all():
        master_count, master_addresses, node_count, node_addresses = 0, [], 0, []
        for _, is_master, count, addresses in sorted(groups):
            if is_master:
                master_count, master_addresses = count, addresses
            else:
                node_count += count
                node_addresses += addresses
        found.append(ClusterOverview(master_count, master_addresses, node_count, node_addresses, *columns))
    return found
