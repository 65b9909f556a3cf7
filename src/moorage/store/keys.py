from collections import defaultdict
from collections.abc import Mapping

import sqlalchemy as sa

from moorage.model.credentials import Authority, Credential, KeyPair, Keyring
from moorage.pki.certificates import expiry
from moorage.pki.sealing import Sealer
from moorage.store import queries
from moorage.store.tables import cluster_credentials as credentials
from moorage.store.tables import cluster_keys, cluster_secrets, key_check, metadata

_SERVICE_ACCOUNT, _SECRETS = "service-account", "secrets"


class Keys(queries.Repository):
    """Clusters' CAs and credentials. No secret gets in or out without the sealer."""

    def add(self, cluster_id: str, keyring: Keyring, sealer: Sealer) -> None:
        for generation, authorities in keyring.generations.items():
            self.add_cas(cluster_id, generation, authorities, sealer)
        row = {"cluster_id": cluster_id, "purpose": _SERVICE_ACCOUNT, "generation": 0}
        self._execute(cluster_keys.insert(), row | {"sealed_key": sealer.seal(keyring.service_account_key)})
        if keyring.secrets_key:
            self._add_secret(cluster_id, _SECRETS, 0, sealer.seal(keyring.secrets_key))
        for credential in keyring.credentials:
            self.add_credential(cluster_id, credential, sealer)

    def add_account_key(self, cluster_id: str, generation: int, key: str, sealer: Sealer) -> None:
        self._add_secret(cluster_id, _SERVICE_ACCOUNT, generation, sealer.seal(key))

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
        others: dict[str, dict[int, str]] = defaultdict(dict)
        for row in self._execute(sa.select(cluster_secrets).filter_by(cluster_id=cluster_id)):
            others[row.purpose][row.generation] = sealer.unseal(row.sealed_key)
        return Keyring(dict(generations), account_key, tuple(held), others[_SERVICE_ACCOUNT], others[_SECRETS].get(0))

    def certificates(self, cluster_id: str, kind: Authority) -> dict[int, str]:
        """By generation, the newest first."""
        query = sa.select(*cluster_keys.c["generation", "certificate"]).order_by(cluster_keys.c.generation.desc())
        return dict(self._execute(query.filter_by(cluster_id=cluster_id, purpose=kind.value)).all())

    def retire_cas(self, cluster_id: str, before: int) -> None:
        old = (cluster_keys.c.generation < before) & (cluster_keys.c.purpose != _SERVICE_ACCOUNT)
        self._execute(cluster_keys.delete().where(old, cluster_keys.c.cluster_id == cluster_id))
        account = {"cluster_id": cluster_id, "purpose": _SERVICE_ACCOUNT}
        if new := self._connection.scalar(sa.select(cluster_secrets.c.sealed_key).filter_by(**account)):
            self._execute(cluster_keys.update().filter_by(**account).values(sealed_key=new))
            self._execute(cluster_secrets.delete().filter_by(**account))

    def forget_generation(self, cluster_id: str, generation: int) -> None:
        for table in (cluster_keys, cluster_secrets):
            self._execute(table.delete().filter_by(cluster_id=cluster_id, generation=generation))

    def forget_credential(self, cluster_id: str, credential: Credential) -> None:
        self._execute(credentials.delete().filter_by(cluster_id=cluster_id, cloud_id=credential.id))

    def sample(self) -> str | None:
        """Something to try the encryption key on."""
        sealed: str | None = self._connection.scalar(sa.select(key_check.c.sealed))
        return sealed

    def add_sample(self, sealer: Sealer) -> None:
        self._execute(key_check.insert(), {"sealed": sealer.seal("moorage")})

    def reseal(self, sealer: Sealer) -> None:
        """With the sealer's first key, every column of any table whose name starts with `sealed`."""
        for table in metadata.sorted_tables:
            for column in (item for item in table.c if item.name.startswith("sealed")):
                for key in self._execute(sa.select(*table.primary_key)).all():
                    is_row = sa.tuple_(*table.primary_key) == tuple(key)
                    sealed = self._connection.scalar(sa.select(column).where(is_row))
                    self._execute(
                        table.update().where(is_row).values({column: sealer.seal(sealer.unseal(str(sealed)))})
                    )

    def _add_secret(self, cluster_id: str, purpose: str, generation: int, sealed_key: str) -> None:
        row = {"cluster_id": cluster_id, "purpose": purpose, "generation": generation, "sealed_key": sealed_key}
        self._execute(cluster_secrets.insert(), row)
