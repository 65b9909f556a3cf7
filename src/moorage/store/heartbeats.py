from datetime import UTC, datetime

import sqlalchemy as sa

from moorage.model.heartbeat import Heartbeat
from moorage.store import queries
from moorage.store.tables import heartbeats


class Heartbeats(queries.Repository):
    def register(self, host: str, replica: str, site: str, *, works: bool) -> None:
        """An earlier run under the same host's name is thereby given up."""
        now = datetime.now(UTC)
        fields = {"replica": replica, "site": site, "works": works, "updated_at": now}
        if not self._execute(heartbeats.update().filter_by(host=host), fields).rowcount:
            self._execute(heartbeats.insert(), fields | {"host": host, "report_count": 1, "created_at": now})

    def beat(self, replica: str) -> bool:
        """False if it has been given up."""
        again = {"report_count": heartbeats.c.report_count + 1, "updated_at": datetime.now(UTC)}
        return bool(self._execute(heartbeats.update().filter_by(replica=replica).values(again)).rowcount)

    def give_up(self, replica: str, report_count: int | None = None) -> None:
        """With `report_count`, only if it has not beaten since."""
        where = {"replica": replica} | ({} if report_count is None else {"report_count": report_count})
        self._execute(heartbeats.update().filter_by(**where).values(replica=None))

    def forget(self, *, stopped_before: datetime) -> None:
        gone = heartbeats.c.replica.is_(None) & (heartbeats.c.updated_at < stopped_before)
        self._execute(heartbeats.delete().where(gone))

    def all(self) -> list[Heartbeat]:
        return self._records(Heartbeat, sa.select(heartbeats).order_by(heartbeats.c.id))
