"""Opens the database, brings its tables up to date, and hands out transactions."""

import subprocess
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import sqlalchemy as sa

from moorage.model.errors import MoorageError
from moorage.store import migrations
from moorage.store.clusters import Clusters
from moorage.store.federations import Federations
from moorage.store.heartbeats import Heartbeats
from moorage.store.identity import Identity
from moorage.store.keys import Keys
from moorage.store.operations import Operations
from moorage.store.quotas import Quotas
from moorage.store.templates import Templates


class Transaction:
    def __init__(self, connection: sa.Connection) -> None:
        self.connection = connection
        self.templates = Templates(connection)
        self.clusters = Clusters(connection)
        self.keys = Keys(connection)
        self.operations = Operations(connection)
        self.identity = Identity(connection)
        self.federations = Federations(connection)
        self.quotas = Quotas(connection)
        self.heartbeats = Heartbeats(connection)
        self.after_commit: list[Callable[[], None]] = []


class Database:
    def __init__(self, path: Path) -> None:
        path.touch(mode=0o600)
        self._path = path
        address = sa.URL.create("sqlite", database=str(path))
        self.url = address.render_as_string()
        # Errors are logged, and their parameters could hold secrets.
        self._engine = sa.create_engine(address, max_overflow=-1, hide_parameters=True)
        sa.event.listen(self._engine, "connect", _configure)

    def migrate(self) -> None:
        if self._revision() == migrations.NEWEST:
            return
        command = [sys.executable, "-P", "-m", migrations.__name__, str(self._path)]
        result = subprocess.run(command, capture_output=True, text=True)
        if result.returncode:
            raise MoorageError(f"Cannot use {self._path}: {result.stderr.strip()}")

    def _revision(self) -> object:
        try:
            with self.read() as tx:
                return tx.connection.exec_driver_sql("SELECT version_num FROM alembic_version").scalar()
        except sa.exc.DatabaseError:  # It is new, or the migration will say what is wrong with it.
            return None

    @contextmanager
    def read(self) -> Iterator[Transaction]:
        with self._engine.connect() as connection:
            connection.exec_driver_sql("BEGIN")
            yield Transaction(connection)

    @contextmanager
    def write(self) -> Iterator[Transaction]:
        """Writers take turns from their first statement, so what one has read still holds as it commits."""
        with self._engine.connect() as connection:
            connection.exec_driver_sql("BEGIN IMMEDIATE")
            tx = Transaction(connection)
            yield tx
            connection.commit()
        for action in tx.after_commit:
            action()

    def close(self) -> None:
        self._engine.dispose()


def _configure(connection: Any, _record: object) -> None:
    connection.isolation_level = None  # We say when a transaction begins.
    for pragma in ("busy_timeout=30000", "journal_mode=WAL", "synchronous=FULL", "foreign_keys=ON", "secure_delete=ON"):
        connection.execute(f"PRAGMA {pragma}")
