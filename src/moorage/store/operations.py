from collections.abc import Collection
from datetime import UTC, datetime

import sqlalchemy as sa

from moorage.model.lookup import Page
from moorage.model.operation import Event, Operation, State
from moorage.model.status import Status
from moorage.pki.sealing import Sealer
from moorage.store import queries
from moorage.store.tables import clusters, events, federations, operations, payloads

_UNFINISHED = operations.c.state.in_([state for state in State if not state.finished])
# Built once, since every step runs them.
_GET = sa.select(operations).where(operations.c.uuid == sa.bindparam("key"))
_UPDATE = operations.update().where(operations.c.uuid == sa.bindparam("key"))
_UNFINISHED_OF = (
    sa.select(operations)
    .where(operations.c.cluster_id == sa.bindparam("key"), operations.c.finished_at.is_(None))
    .order_by(operations.c.id)
)
_ADD_EVENT = events.insert()


class Operations:
    def __init__(self, connection: sa.Connection) -> None:
        self._connection = connection

    def add(self, operation: Operation) -> int:
        """Returns its place in the order of acceptance."""
        insert = operations.insert().returning(operations.c.id)
        return int(self._connection.execute(insert, queries.row_of(operations, operation)).scalar_one())

    def get(self, uuid: str) -> Operation | None:
        result = self._connection.execute(_GET, {"key": uuid})
        return next(iter(queries.records_of(Operation, result)), None)

    def page(self, project_id: str | None, cluster_id: str | None, page: Page) -> list[Operation]:
        where = queries.in_project(operations, project_id)
        if cluster_id:
            where &= operations.c.cluster_id == cluster_id
        return queries.records_of(Operation, queries.select_page(self._connection, operations, where, page))

    def newest(self, cluster_id: str, count: int) -> list[Operation]:
        return self.page(None, cluster_id, Page(limit=count, descending=True))

    def unfinished(self, cluster_id: str | None = None) -> list[Operation]:
        """In the order accepted."""
        query = _UNFINISHED_OF if cluster_id else sa.select(operations).where(_UNFINISHED).order_by(operations.c.id)
        return queries.records_of(Operation, self._connection.execute(query, {"key": cluster_id}))

    def count_unfinished(self, project_id: str) -> int:
        query = sa.select(sa.func.count()).where(_UNFINISHED, operations.c.project_id == project_id)
        return int(self._connection.execute(query).scalar_one())

    def in_order(self) -> list[tuple[str, int]]:
        """The unfinished ones' ids, each with its place in the order of acceptance."""
        query = sa.select(*operations.c["uuid", "id"]).where(_UNFINISHED).order_by(operations.c.id)
        return [(uuid, place) for uuid, place in self._connection.execute(query)]

    def expired(self, before: datetime, limit: int) -> list[str]:
        """A federation's status is its last operation's, and a failed cluster's history holds its way back."""
        failed = sa.select(clusters.c.uuid).where(clusters.c.status.in_([item for item in Status if item.failed]))
        living = sa.select(clusters.c.uuid).union(sa.select(federations.c.uuid))
        lasts = sa.select(sa.func.max(operations.c.id)).where(operations.c.cluster_id.in_(living))
        query = sa.select(operations.c.uuid).where(
            operations.c.finished_at < before,
            operations.c.cluster_id.not_in(failed),
            operations.c.id.not_in(lasts.group_by(operations.c.cluster_id)),
        )
        return list(self._connection.scalars(query.limit(limit)))

    def delete(self, uuids: Collection[str]) -> None:
        """Their events go with them."""
        self._connection.execute(operations.delete().where(operations.c.uuid.in_(uuids)))

    def update(self, uuid: str, **values: object) -> None:
        self._connection.execute(_UPDATE, values | {"key": uuid})

    def payload(self, uuid: str, sealer: Sealer) -> str | None:
        sealed = self._connection.scalar(sa.select(payloads.c.sealed).filter_by(operation_id=uuid))
        return sealer.unseal(sealed) if sealed else None

    def add_payload(self, uuid: str, payload: str, sealer: Sealer) -> None:
        self._connection.execute(payloads.insert(), {"operation_id": uuid, "sealed": sealer.seal(payload)})

    def drop_spent_payloads(self, cluster_id: str) -> None:
        spent = sa.select(operations.c.uuid).where(operations.c.cluster_id == cluster_id, ~_UNFINISHED)
        self._connection.execute(payloads.delete().where(payloads.c.operation_id.in_(spent)))

    def add_event(self, uuid: str, message: str) -> None:
        self._connection.execute(_ADD_EVENT, {"operation_id": uuid, "time": datetime.now(UTC), "message": message})

    def events(self, uuid: str) -> list[Event]:
        query = sa.select(events).where(events.c.operation_id == uuid).order_by(events.c.id)
        return [Event(row.time, row.message) for row in self._connection.execute(query)]
