from collections import defaultdict
from collections.abc import Collection, Sequence
from datetime import UTC, datetime

import sqlalchemy as sa

from moorage.model.cluster import Cluster, NodeGroup
from moorage.model.lookup import Page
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

    def names_using(self, template_id: str) -> list[str]:
        query = sa.select(clusters.c.name).where(clusters.c.cluster_template_id == template_id)
        return list(self._connection.scalars(query))

    def nodegroup_page(self, cluster_id: str, role: str | None, page: Page) -> list[NodeGroup]:
        where = (nodegroups.c.cluster_id == cluster_id) & (nodegroups.c.role == role if role else sa.true())
        return [_nodegroup(row) for row in queries.select_page(self._connection, nodegroups, where, page)]

    def set_status(self, uuid: str, status: Status, reason: str | None) -> None:
        """Of the cluster and of all its groups."""
        before = Status(
            self._connection.execute(sa.select(clusters.c.status).where(clusters.c.uuid == uuid)).scalar_one()
        )
        if status is not before:
            check_change(before, status)
        values = {"status": status, "status_reason": reason, "updated_at": datetime.now(UTC)}
        self._connection.execute(clusters.update().where(clusters.c.uuid == uuid), values)
        self._connection.execute(nodegroups.update().where(nodegroups.c.cluster_id == uuid), values)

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
    return queries.record_of(NodeGroup, row, status=Status(row["status"]), node_addresses=tuple(row["node_addresses"]))
