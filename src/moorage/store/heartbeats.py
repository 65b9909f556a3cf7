from datetime import UTC, datetime

import sqlalchemy as sa

from moorage.model.site import Heartbeat
from moorage.store.tables import heartbeats


class Heartbeats:
    def __init__(self, connection: sa.Connection) -> None:
        self._connection = connection

    def beat(self, host: str) -> None:
        now = datetime.now(UTC)
        again = heartbeats.update().where(heartbeats.c.host == host)
        if not self._connection.execute(
            again.values(report_count=heartbeats.c.report_count + 1, updated_at=now)
        ).rowcount:
            first = {"host": host, "report_count": 1, "created_at": now, "updated_at": now}
            self._connection.execute(heartbeats.insert(), first)

    def all(self) -> list[Heartbeat]:
        rows = self._connection.execute(sa.select(heartbeats).order_by(heartbeats.c.id))
        return [Heartbeat(**row) for row in rows.mappings()]
