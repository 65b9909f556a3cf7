"""Opens the database, brings its tables up to date, and hands out transactions."""

import threading
import zlib
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import sqlalchemy as sa

from moorage.model.errors import MoorageError, StorageError
from moorage.store import migrations
from moorage.store.audit import Audit
from moorage.store.clusters import Clusters
from moorage.store.federations import Federations
from moorage.store.heartbeats import Heartbeats
from moorage.store.identity import Identity
from moorage.store.imports import Imports
from moorage.store.keys import Keys
from moorage.store.operations import Operations
from moorage.store.quotas import Quotas
from moorage.store.schedules import Schedules
from moorage.store.snapshots import Snapshots
from moorage.store.templates import Templates
from moorage.util import blocking, origin

# Advisory locks on PostgreSQL. The first release's replicas take the first of them for every write.
_ALL_RECORDS, _SCOPES = 0x6D6F6F72, 0x6D6F
_POSTGRES_WRITERS = 8
_PATIENCE_SECONDS = 30
# A replica that freezes in a transaction must not keep the others from writing.
IDLE_TRANSACTION_SECONDS = 8
OUTAGES = (sa.exc.OperationalError, sa.exc.InterfaceError, sa.exc.InternalError, sa.exc.TimeoutError)


class Transaction:
    def __init__(self, connection: sa.Connection) -> None:
        self.connection = connection
        self.templates = Templates(connection)
        self.clusters = Clusters(connection)
        self.keys = Keys(connection)
        self.operations = Operations(connection)
        self.imports = Imports(connection)
        self.snapshots = Snapshots(connection)
        self.schedules = Schedules(connection)
        self.identity = Identity(connection)
        self.federations = Federations(connection)
        self.quotas = Quotas(connection)
        self.heartbeats = Heartbeats(connection)
        self.audit = Audit(connection)
        self.after_commit: list[Callable[[], None]] = []


class Database:
    def __init__(self, location: Path | str) -> None:
        """A SQLite file, or a URL."""
        self.address = _address(location)
        self.url = self.address.render_as_string(hide_password=False)
        self.is_shared = self.address.get_backend_name() != "sqlite"
        """Whether several servers may use it."""
        self.file = None if self.is_shared else Path(self.address.database or "")
        self._name = str(self.file or self.address.set(drivername="postgresql", query={}).render_as_string())
        # SQLite's own wait for its lock is a poll, in which a thread can lose again and again.
        # On PostgreSQL, writers that wait for a lock must leave connections to readers.
        self._writers = threading.Semaphore(_POSTGRES_WRITERS if self.is_shared else 1)
        # Errors are logged, and their parameters could hold secrets.
        self.engine = sa.create_engine(
            self.address, pool_size=16, max_overflow=4 * self.is_shared, pool_use_lifo=True, hide_parameters=True
        )
        sa.event.listen(self.engine, "do_connect", self._create_privately)
        sa.event.listen(self.engine, "connect", _configure_postgres if self.is_shared else _configure_sqlite)

    def __str__(self) -> str:
        return self._name

    def revision(self) -> str | None:
        """None for an empty one. It raises for one that is not ours, or that a newer release has written."""
        if self.file and not self.file.exists():
            return None
        try:
            with self.read() as tx:
                if not sa.inspect(tx.connection).has_table("alembic_version"):
                    return None
                found = tx.connection.exec_driver_sql("SELECT version_num FROM alembic_version").scalar()
        except sa.exc.DatabaseError as error:
            raise MoorageError(f"Cannot use {self}: {error.orig}") from None
        if found not in migrations.REVISIONS:
            raise MoorageError(f"Cannot use {self}: it was written by a newer release of Moorage; use that one")
        return str(found)

    def migrate(self, revision: str = migrations.NEWEST) -> None:
        """In one transaction, so a failure leaves it as it was."""
        if self.revision() == revision:
            return
        try:
            with self.write() as tx:
                self.allow_long_transaction(tx)
                migrations.upgrade(tx.connection, revision)
        except (StorageError, sa.exc.DatabaseError) as error:
            raise MoorageError(f"Cannot use {self}: {getattr(error, 'orig', error)}") from None

    @contextmanager
    def read(self) -> Iterator[Transaction]:
        with self._transaction("BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY" if self.is_shared else "BEGIN") as tx:
            yield tx

    @contextmanager
    def read_singly(self) -> Iterator[Transaction]:
        """For queries that need not see the same moment. It saves the two round trips of a transaction."""
        with self._transaction() as tx:
            yield tx

    @contextmanager
    def write(self, scope: str | None = None, *, durable: bool = True) -> Iterator[Transaction]:
        """Writers take turns from their first statement, so what one has read still holds as it commits.

        On PostgreSQL, one with a `scope` waits only for those with the same scope, and for those with none. A scope is
        the id of the one cluster, federation or project whose records it changes. A write that is not `durable` does
        not wait for the disk: a power cut may lose it, but never one before a durable write.

        A request's first write carries its entry in the audit trail.
        """
        blocking.forbid_on_event_loop("The database")
        if not self._writers.acquire(timeout=_PATIENCE_SECONDS):
            raise StorageError(f"The database has been too busy for {_PATIENCE_SECONDS} s; try again")
        request = origin.current.get()
        request = request if request and request.caller and not request.is_audited else None
        try:
            with self._transaction(*self._begin_writing(scope, durable=durable)) as tx:
                yield tx
                if request and not request.is_audited:
                    tx.audit.add(request, "accepted")
        finally:
            self._writers.release()
        if request:
            request.is_audited = True
        for action in tx.after_commit:
            action()

    @contextmanager
    def write_one_row(self) -> Iterator[Transaction]:
        """Without waiting for other writers, where the database allows that."""
        with self._transaction("BEGIN") as tx:
            yield tx

    def allow_long_transaction(self, tx: Transaction) -> None:
        if self.is_shared:
            tx.connection.exec_driver_sql("SET LOCAL idle_in_transaction_session_timeout = 0")

    def close(self) -> None:
        self.engine.dispose()

    def _begin_writing(self, scope: str | None, *, durable: bool) -> list[str]:
        if not self.is_shared:
            return [f"PRAGMA synchronous={'FULL' if durable else 'NORMAL'}", "BEGIN IMMEDIATE"]
        locks = f"pg_advisory_xact_lock({_ALL_RECORDS})"
        if scope:
            key = zlib.crc32(scope.encode()) >> 1
            locks = f"pg_advisory_xact_lock_shared({_ALL_RECORDS}), pg_advisory_xact_lock({_SCOPES}, {key})"
        return [f"BEGIN; {'' if durable else 'SET LOCAL synchronous_commit = off; '}SELECT {locks}"]

    @contextmanager
    def _transaction(self, *begin: str) -> Iterator[Transaction]:
        def connect() -> sa.Connection:
            with ExitStack() as stack:
                connection = stack.enter_context(self.engine.connect())
                for statement in begin:
                    connection.exec_driver_sql(statement)
                stack.pop_all()
            return connection

        blocking.forbid_on_event_loop("The database")
        try:
            try:
                connection = connect()
            except sa.exc.DBAPIError as error:
                if not error.connection_invalidated:
                    raise
                connection = connect()  # The database has restarted since the pool's connections were made.
            with connection:
                yield Transaction(connection)
                connection.commit()  # After a read too: psycopg forgets its prepared statements at a rollback.
        except OUTAGES as error:
            cause = " ".join(str(getattr(error, "orig", None) or "every connection is in use").split())
            raise StorageError(f"The database cannot be used just now ({cause[:300]})") from error

    def _create_privately(self, *_: object) -> None:
        if self.file and not self.file.exists():
            self.file.touch(mode=0o600)


def _address(location: Path | str) -> sa.URL:
    if isinstance(location, Path):
        return sa.URL.create("sqlite", database=str(location))
    try:
        address = sa.make_url(location)
    except (sa.exc.ArgumentError, ValueError):
        address = None
    if address and address.drivername in ("postgresql", "postgres", "postgresql+psycopg"):
        return address.set(drivername="postgresql+psycopg", query={"connect_timeout": "5", **address.query})
    if address and address.drivername == "sqlite" and Path(address.database or "").is_absolute():
        return address
    # It may hold a password, so it is not repeated.
    raise MoorageError("A database's URL looks like postgresql://USER:PASSWORD@HOST/NAME, or sqlite:////FULL/PATH")


def _configure_sqlite(connection: Any, _record: object) -> None:
    connection.isolation_level = None  # We say when a transaction begins.
    for pragma in ("busy_timeout=30000", "journal_mode=WAL", "synchronous=FULL", "foreign_keys=ON", "secure_delete=ON"):
        connection.execute(f"PRAGMA {pragma}")


def _configure_postgres(connection: Any, _record: object) -> None:
    connection.autocommit = True  # We say when a transaction begins, in the same round trip as its locks.
    connection.execute(f"SET idle_in_transaction_session_timeout = '{IDLE_TRANSACTION_SECONDS}s'")
    connection.execute(f"SET lock_timeout = '{_PATIENCE_SECONDS}s'")
