from collections import defaultdict
from collections.abc import Mapping

import sqlalchemy as sa

from moorage.model.credentials import Authority, Credential, KeyPair, Keyring
from moorage.pki.certificates import expiry
from moorage.pki.sealing import Sealer
from moorage.store import queries
from moorage.store.tables import cluster_credentials as credentials
from moorage.store.tables import cluster_keys, key_check

_SERVICE_ACCOUNT = "service-account"


class Keys(queries.Repository):
    """Clusters' CAs and credentials. No secret gets in or out without the sealer."""

    def add(self, cluster_id: str, keyring: Keyring, sealer: Sealer) -> None:
        for generation, authorities in keyring.generations.items():
            self.add_cas(cluster_id, generation, authorities, sealer)
        row = {"cluster_id": cluster_id, "purpose": _SERVICE_ACCOUNT, "generation": 0}
        self._execute(cluster_keys.insert(), row | {"sealed_key": sealer.seal(keyring.service_account_key)})
        for credential in keyring.credentials:
            self.add_credential(cluster_id, credential, sealer)

    def add_cas(
        self, cluster_id: str, generation: int, authorities: Mapping[Authority, KeyPair], sealer: Sealer
    ) -> None:
        shared = {"cluster_id": cluster_id, "generation": generation}
        rows = [
            {**shared, "purpose": kind.value, "certificate": pair.certificate, "sealed_key": sealer.seal(pair.key)}
            | {"expires_at": expiry(pair.certificate)}
            for kind, pair in authorities.items()
        ]
        self._execute(cluster_keys.insert(), rows)

    def add_credential(self, cluster_id: str, credential: Credential, sealer: Sealer) -> None:
        row = {"cluster_id": cluster_id, "cloud_id": credential.id, "user_id": credential.user_id}
        self._execute(credentials.insert(), row | {"sealed_secret": sealer.seal(credential.secret)})

    def get(self, cluster_id: str, sealer: Sealer) -> Keyring:
        generations: dict[int, dict[Authority, KeyPair]] = defaultdict(dict)
        account_key = ""
        for row in self._execute(sa.select(cluster_keys).filter_by(cluster_id=cluster_id)):
            if row.purpose == _SERVICE_ACCOUNT:
                account_key = sealer.unseal(row.sealed_key)
            else:
                pair = KeyPair(row.certificate, sealer.unseal(row.sealed_key))
                generations[row.generation][Authority(row.purpose)] = pair
        rows = self._execute(sa.select(credentials).filter_by(cluster_id=cluster_id).order_by("id"))
        held = (
            Credential(id=row.cloud_id, user_id=row.user_id, secret=sealer.unseal(row.sealed_secret)) for row in rows
        )
        return Keyring(dict(generations), account_key, tuple(held))

    def certificates(self, cluster_id: str, kind: Authority) -> dict[int, str]:
        """By generation, the newest first."""
        query = sa.select(*cluster_keys.c["generation", "certificate"]).order_by(cluster_keys.c.generation.desc())
        return dict(self._execute(query.filter_by(cluster_id=cluster_id, purpose=kind.value)).all())

    def retire_cas(self, cluster_id: str, before: int) -> None:
        old = (cluster_keys.c.generation < before) & (cluster_keys.c.purpose != _SERVICE_ACCOUNT)
        self._execute(cluster_keys.delete().where(old, cluster_keys.c.cluster_id == cluster_id))

    def forget_generation(self, cluster_id: str, generation: int) -> None:
        self._execute(cluster_keys.delete().filter_by(cluster_id=cluster_id, generation=generation))

    def forget_credential(self, cluster_id: str, credential: Credential) -> None:
        self._execute(credentials.delete().filter_by(cluster_id=cluster_id, cloud_id=credential.id))

    def sample(self) -> str | None:
        """Something to try the encryption key on."""
        sealed: str | None = self._connection.scalar(sa.select(key_check.c.sealed))
        return sealed

    def add_sample(self, sealer: Sealer) -> None:
        self._execute(key_check.insert(), {"sealed": sealer.seal("moorage")})
