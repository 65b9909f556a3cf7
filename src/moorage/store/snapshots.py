import sqlalchemy as sa

from moorage.model.snapshot import Snapshot
from moorage.store import queries
from moorage.store.tables import snapshots


class Snapshots(queries.Repository):
    """Their records. `snapshot_files` has their contents."""

    def add(self, snapshot: Snapshot) -> None:
        self._execute(snapshots.insert(), queries.row_of(snapshots, snapshot))

    def get(self, uuid: str) -> Snapshot | None:
        return next(iter(self._records(Snapshot, sa.select(snapshots).filter_by(uuid=uuid))), None)

    def of(self, cluster_id: str) -> list[Snapshot]:
        """The newest first."""
        query = sa.select(snapshots).filter_by(cluster_id=cluster_id)
        return self._records(Snapshot, query.order_by(snapshots.c.created_at.desc(), snapshots.c.id.desc()))

    def delete(self, uuid: str) -> None:
        self._execute(snapshots.delete().filter_by(uuid=uuid))
