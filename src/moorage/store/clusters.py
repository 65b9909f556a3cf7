from collections import defaultdict
from collections.abc import Collection, Sequence
from datetime import UTC, datetime

import sqlalchemy as sa

from moorage.model.cluster import Cluster, NodeGroup
from moorage.model.lookup import Page
from moorage.model.node_settings import Taint
from moorage.model.observation import Observation
from moorage.model.status import Status, check_change
from moorage.store import queries
from moorage.store.tables import clusters, nodegroups


class Clusters:
    """Clusters with their node groups. A `project_id` of None stands for every project."""

    def __init__(self, connection: sa.Connection) -> None:
        self._connection = connection

    def add(self, cluster: Cluster) -> None:
        self._connection.execute(clusters.insert(), queries.row_of(clusters, cluster))
        self._connection.execute(nodegroups.insert(), [queries.row_of(nodegroups, item) for item in cluster.nodegroups])

    def get(self, uuid: str) -> Cluster | None:
        return next(iter(self._select(clusters.c.uuid == uuid)), None)

    def find(self, reference: str, project_id: str | None) -> list[Cluster]:
        return self._select(queries.named(clusters, reference) & queries.in_project(clusters, project_id))

    def page(self, project_id: str | None, page: Page) -> list[Cluster]:
        where = queries.in_project(clusters, project_id)
        return self._with_groups(queries.select_page(self._connection, clusters, where, page))

    def of_drivers(self, drivers: Collection[str]) -> list[Cluster]:
        return self._select(clusters.c.driver.in_(drivers))

    def names_using(self, template_id: str) -> list[tuple[str, str]]:
        """Each with its project's id."""
        query = sa.select(clusters.c.name, clusters.c.project_id).where(clusters.c.cluster_template_id == template_id)
        return [(row.name, row.project_id) for row in self._connection.execute(query)]

    def nodegroup_page(self, cluster_id: str, role: str | None, page: Page) -> list[NodeGroup]:
        where = (nodegroups.c.cluster_id == cluster_id) & (nodegroups.c.role == role if role else sa.true())
        return [_nodegroup(row) for row in queries.select_page(self._connection, nodegroups, where, page)]

    def count(self, project_id: str | None) -> tuple[int, int]:
        """The clusters, and their nodes."""
        totals = sa.func.count(nodegroups.c.cluster_id.distinct()), sa.func.sum(nodegroups.c.node_count)
        row = self._connection.execute(sa.select(*totals).where(queries.in_project(nodegroups, project_id))).one()
        return row[0], row[1] or 0

    def save(self, before: Cluster, after: Cluster) -> None:
        """Write what differs. `before` must have been read in this transaction."""
        if after == before:
            return
        if after.status is not before.status:
            check_change(before.status, after.status)
        touched = {"updated_at": datetime.now(UTC)}
        self._connection.execute(
            clusters.update().where(clusters.c.uuid == after.uuid), queries.row_of(clusters, after) | touched
        )
        old_groups = {group.uuid: group for group in before.nodegroups}
        for group in after.nodegroups:
            old, row = old_groups.pop(group.uuid, None), queries.row_of(nodegroups, group)
            if old is None:
                self._connection.execute(nodegroups.insert(), row)
            elif group != old:
                self._connection.execute(nodegroups.update().where(nodegroups.c.uuid == group.uuid), row | touched)
        for uuid in old_groups:
            self._connection.execute(nodegroups.delete().where(nodegroups.c.uuid == uuid))

    def set_observed(self, cluster: Cluster, seen: Observation) -> None:
        facts = {name: getattr(seen, name) for name in ("api_address", "stack_id", "coe_version", "container_version")}
        self._connection.execute(clusters.update().where(clusters.c.uuid == cluster.uuid), facts)
        for group in cluster.nodegroups:
            addresses = [item.address for item in seen.machines if item.nodegroup == group.name and item.address]
            self._connection.execute(
                nodegroups.update().where(nodegroups.c.uuid == group.uuid),
                {"node_addresses": addresses, "stack_id": seen.stack_id, "version": seen.coe_version},
            )

    def delete(self, uuid: str) -> None:
        """Its groups and keys go with it."""
        self._connection.execute(clusters.delete().where(clusters.c.uuid == uuid))

    def _select(self, where: queries.Condition) -> list[Cluster]:
        return self._with_groups(self._connection.execute(sa.select(clusters).where(where)).mappings().all())

    def _with_groups(self, rows: Sequence[sa.RowMapping]) -> list[Cluster]:
        if not rows:
            return []
        groups = defaultdict(list)
        query = sa.select(nodegroups).where(nodegroups.c.cluster_id.in_([row["uuid"] for row in rows]))
        for group in self._connection.execute(query.order_by(nodegroups.c.id)).mappings():
            groups[group["cluster_id"]].append(_nodegroup(group))
        return [
            queries.record_of(Cluster, row, status=Status(row["status"]), nodegroups=tuple(groups[row["uuid"]]))
            for row in rows
        ]


def _nodegroup(row: sa.RowMapping) -> NodeGroup:
    return queries.record_of(
        NodeGroup,
        row,
        status=Status(row["status"]),
        node_addresses=tuple(row["node_addresses"]),
        nodes_to_remove=tuple(row["nodes_to_remove"]),
        node_taints=tuple(Taint(*item) for item in row["node_taints"]),
    )
