import sqlalchemy as sa

from moorage.model.credentials import Authority, ClusterKeys, KeyPair
from moorage.pki.sealing import Sealer
from moorage.store.tables import cluster_keys

_SERVICE_ACCOUNT = "service-account"


class Keys:
    """Clusters' authorities. No private key gets in or out without the sealer."""

    def __init__(self, connection: sa.Connection) -> None:
        self._connection = connection

    def add(self, cluster_id: str, keys: ClusterKeys, sealer: Sealer) -> None:
        entries: list[tuple[str, str | None, str]] = [
            *((kind.value, pair.certificate, pair.key) for kind, pair in keys.authorities.items()),
            (_SERVICE_ACCOUNT, None, keys.service_account_key),
        ]
        self._connection.execute(
            cluster_keys.insert(),
            [
                {
                    "cluster_id": cluster_id,
                    "purpose": purpose,
                    "certificate": certificate,
                    "sealed_key": sealer.seal(key),
                }
                for purpose, certificate, key in entries
            ],
        )

    def get(self, cluster_id: str, sealer: Sealer) -> ClusterKeys:
        query = sa.select(cluster_keys).where(cluster_keys.c.cluster_id == cluster_id)
        rows = {row.purpose: row for row in self._connection.execute(query)}
        return ClusterKeys(
            authorities={
                kind: KeyPair(rows[kind].certificate, sealer.unseal(rows[kind].sealed_key)) for kind in Authority
            },
            service_account_key=sealer.unseal(rows[_SERVICE_ACCOUNT].sealed_key),
        )

    def certificate(self, cluster_id: str, kind: Authority) -> str:
        query = sa.select(cluster_keys.c.certificate).filter_by(cluster_id=cluster_id, purpose=kind.value)
        return str(self._connection.execute(query).scalar_one())

    def any_sealed(self) -> str | None:
        """Something to try the encryption key on."""
        sealed: str | None = self._connection.scalar(sa.select(cluster_keys.c.sealed_key).limit(1))
        return sealed
