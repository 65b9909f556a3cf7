from collections.abc import Collection
from datetime import UTC, datetime

import msgspec
import sqlalchemy as sa

from moorage.model.lookup import Page
from moorage.model.operation import Event, Operation, State
from moorage.model.status import Status
from moorage.pki.sealing import Sealer
from moorage.store import queries
from moorage.store.tables import clusters, events, federations, heartbeats, operations, payloads

_UNFINISHED = (operations.c.state == State.QUEUED) | (operations.c.state == State.RUNNING)
# Built once, since every step runs them.
_GET = sa.select(operations).where(operations.c.uuid == sa.bindparam("key"))
_UPDATE = operations.update().where(operations.c.uuid == sa.bindparam("key"))
_UNFINISHED_OF = (
    sa.select(operations)
    .where(operations.c.cluster_id == sa.bindparam("key"), operations.c.finished_at.is_(None))
    .order_by(operations.c.id)
)
_FLAGS = operations.c["superseded", "cancel_requested", "paused"]
_VERSION = (
    sa.select(sa.exists().where(heartbeats.c.replica == sa.bindparam("replica")), *_FLAGS, clusters.c.updated_at)
    .outerjoin_from(operations, clusters, clusters.c.uuid == operations.c.cluster_id)
    .where(operations.c.uuid == sa.bindparam("key"))
)
_COUNT_UNFINISHED = sa.select(sa.func.count()).where(_UNFINISHED, operations.c.project_id == sa.bindparam("key"))
_ADD = operations.insert().returning(operations.c.id)
_ADD_EVENT = events.insert().inline()
# The columns that cannot fail to be decoded.
_PLAIN = (*operations.c["uuid", "cluster_id", "cluster_name", "project_id", "user_id", "action", "reason"], *_FLAGS)
_UNDECODABLE = (ValueError, LookupError, TypeError, msgspec.DecodeError)


class Operations(queries.Repository):
    def add(self, operation: Operation) -> int:
        """Returns its place in the order of acceptance."""
        return int(self._execute(_ADD, queries.row_of(operations, operation)).scalar_one())

    def get(self, uuid: str) -> Operation | None:
        return next(iter(self._read(_GET, uuid)), None)

    def version(self, uuid: str, replica: str) -> tuple[bool, tuple[object, ...]]:
        """Whether that replica still lives; and what a request can change: the flags, and the cluster's updated_at."""
        is_alive, *version = self._execute(_VERSION, {"key": uuid, "replica": replica}).first() or (True,)
        return is_alive, tuple(version)

    def page(self, project_id: str | None, cluster_id: str | None, page: Page) -> list[Operation]:
        where = queries.in_project(operations, project_id)
        if cluster_id:
            where &= operations.c.cluster_id == cluster_id
        query = queries.first_page(sa.select(operations).where(where), operations, page)
        return self._read(self._after_marker(query, operations, page))

    def newest(self, cluster_id: str, count: int) -> list[Operation]:
        return self.page(None, cluster_id, Page(limit=count, descending=True))

    def unfinished(self, cluster_id: str | None = None) -> list[Operation]:
        """In the order accepted."""
        query = _UNFINISHED_OF if cluster_id else sa.select(operations).where(_UNFINISHED).order_by(operations.c.id)
        return self._read(query, cluster_id)

    def count_unfinished(self, project_id: str) -> int:
        return int(self._execute(_COUNT_UNFINISHED, {"key": project_id}).scalar_one())

    def in_order(self) -> list[tuple[str, int]]:
        """The unfinished ones' ids, each with its place in the order of acceptance."""
        query = sa.select(*operations.c["uuid", "id"]).where(_UNFINISHED).order_by(operations.c.id)
        return [(uuid, place) for uuid, place in self._execute(query)]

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
        self._execute(operations.delete().where(operations.c.uuid.in_(uuids)))

    def update(self, uuid: str, **values: object) -> None:
        self._execute(_UPDATE, values | {"key": uuid})

    def payload(self, uuid: str, sealer: Sealer) -> str | None:
        sealed = self._connection.scalar(sa.select(payloads.c.sealed).filter_by(operation_id=uuid))
        return sealer.unseal(sealed) if sealed else None

    def add_payload(self, uuid: str, payload: str, sealer: Sealer) -> None:
        self._execute(payloads.insert(), {"operation_id": uuid, "sealed": sealer.seal(payload)})

    def drop_spent_payloads(self, cluster_id: str) -> None:
        spent = sa.select(operations.c.uuid).where(operations.c.cluster_id == cluster_id, ~_UNFINISHED)
        self._execute(payloads.delete().where(payloads.c.operation_id.in_(spent)))

    def add_event(self, uuid: str, message: str) -> None:
        self._execute(_ADD_EVENT, {"operation_id": uuid, "time": datetime.now(UTC), "message": message})

    def events(self, uuid: str) -> list[Event]:
        query = sa.select(events).where(events.c.operation_id == uuid).order_by(events.c.id)
        return [Event(row.time, row.message) for row in self._execute(query)]

    def _read(self, query: queries.Select, key: str | None = None) -> list[Operation]:
        """A damaged row must not hide the others, nor block its cluster."""
        try:
            return self._records(Operation, query, key=key)
        except _UNDECODABLE as error:
            has_ended = operations.c.finished_at.is_not(None)
            rows = self._execute(query.with_only_columns(has_ended, *_PLAIN), {"key": key}).all()
            if query is not _GET:
                return [operation for row in rows for operation in self._read(_GET, row.uuid)]
            ((is_over, *plain),), now = rows, datetime.now(UTC)
            salvaged = Operation(
                **{column.name: value for column, value in zip(_PLAIN, plain, strict=True)},
                timeout_seconds=60,
                created_at=now,
                finished_at=now if is_over else None,
                state=State.FAILED if is_over else State.RUNNING,
                damage=f"{type(error).__name__}: {error}",
            )
            return [salvaged]
