"""Drivers' state in the database, encrypted."""

import json
from collections.abc import Callable, Mapping
from typing import Any

import sqlalchemy as sa

from moorage.model.driver_state import State
from moorage.model.errors import NotFoundError
from moorage.pki.sealing import Sealer
from moorage.store import tables
from moorage.store.database import Database, Transaction

OpenStore = Callable[[], tuple[Database, Sealer]]


class StoredState(State):
    def __init__(self, open_store: OpenStore, driver: str, cluster_id: str | None = None) -> None:
        """The store is opened on use, since drivers are loaded before the database is."""
        self._open_store = open_store
        self._table = tables.cluster_state if cluster_id else tables.driver_state
        self._key = {"cluster_id": cluster_id} if cluster_id else {"driver": driver}

    def _load(self) -> tuple[int, str]:
        database, sealer = self._open_store()
        with database.read() as tx:
            row = tx.connection.execute(sa.select(self._table).filter_by(**self._key)).first()
        return (row.version, sealer.unseal(row.sealed)) if row else (0, "{}")

    def _swap(self, version: int, text: str) -> bool:
        database, sealer = self._open_store()
        values = {"version": version + 1, "sealed": sealer.seal(text)}
        try:
            with database.write_one_row() as tx:
                if version:
                    update = self._table.update().filter_by(**self._key, version=version)
                    return bool(tx.connection.execute(update.values(values)).rowcount)
                tx.connection.execute(self._table.insert(), {**self._key, **values})
                return True
        except sa.exc.IntegrityError:
            if self._load()[0]:  # Another writer made the row first.
                return False
            raise NotFoundError("The cluster has just been deleted") from None


def first_state(tx: Transaction, cluster_id: str, state: Mapping[str, Any], sealer: Sealer) -> None:
    """In the transaction that adds the cluster."""
    row = {"cluster_id": cluster_id, "version": 1, "sealed": sealer.seal(json.dumps(state))}
    tx.connection.execute(tables.cluster_state.insert(), row)
