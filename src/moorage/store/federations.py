import sqlalchemy as sa

from moorage.model.federation import Federation
from moorage.model.lookup import Page
from moorage.pki.sealing import Sealer
from moorage.store import queries
from moorage.store.tables import federation_manifests as manifests
from moorage.store.tables import federations, joined_clusters


class Federations(queries.Repository):
    def add(self, federation: Federation) -> None:
        self._execute(federations.insert(), queries.row_of(federations, federation))
        self._join(federation)

    def save(self, federation: Federation) -> None:
        self._execute(federations.update().filter_by(uuid=federation.uuid), queries.row_of(federations, federation))
        self._join(federation)

    def get(self, uuid: str) -> Federation | None:
        return next(iter(self.find(uuid, None)), None)

    def find(self, reference: str, project_id: str | None) -> list[Federation]:
        where = queries.named(federations, reference) & queries.in_project(federations, project_id)
        return self._records(Federation, sa.select(federations).where(where))

    def all(self) -> list[Federation]:
        return self._records(Federation, sa.select(federations))

    def page(self, project_id: str | None, page: Page) -> list[Federation]:
        return self._page(Federation, federations, queries.in_project(federations, project_id), page)

    def of_cluster(self, cluster_id: str) -> Federation | None:
        uuid = self._connection.scalar(sa.select(joined_clusters.c.federation_id).filter_by(cluster_id=cluster_id))
        return self.get(uuid) if uuid else None

    def manifest(self, uuid: str, sealer: Sealer) -> str | None:
        """The last that reached every member."""
        sealed = self._connection.scalar(sa.select(manifests.c.sealed).filter_by(federation_id=uuid))
        return sealer.unseal(sealed) if sealed else None

    def set_manifest(self, uuid: str, manifest: str, sealer: Sealer) -> None:
        self._execute(manifests.delete().filter_by(federation_id=uuid))
        self._execute(manifests.insert(), {"federation_id": uuid, "sealed": sealer.seal(manifest)})

    def delete(self, uuid: str) -> None:
        self._execute(federations.delete().where(federations.c.uuid == uuid))

    def _join(self, federation: Federation) -> None:
        self._execute(joined_clusters.delete().filter_by(federation_id=federation.uuid))
        uuids = {federation.hostcluster_id, *federation.member_ids}
        rows = [{"federation_id": federation.uuid, "cluster_id": uuid} for uuid in uuids]
        self._execute(joined_clusters.insert(), rows)
