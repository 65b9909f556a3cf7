"""Copies one database into another, which is all that a backup, a restore and a move are.

The tables are read from the databases themselves, so this works for any revision. DBOS's own are left out:
a server queues every unfinished operation that its queue lacks.
"""

import sqlalchemy as sa

from moorage.model.errors import MoorageError
from moorage.store import tables
from moorage.store.database import Database

_ROWS_AT_ONCE = 1000
_KEY = sa.Table("backup_key", sa.MetaData(), sa.Column("key", sa.String, nullable=False))


def copy(source: Database, target: Database) -> None:
    """As the source was at one moment, and whole or not at all. The target must hold nothing."""
    revision = source.revision()
    if revision is None:
        raise MoorageError(f"{source} holds no data of Moorage's")
    if target.revision() is None:
        target.migrate(revision)
    with source.read() as reading, target.write() as writing:
        source.allow_long_transaction(reading)
        target.allow_long_transaction(writing)
        ours = sa.MetaData()
        ours.reflect(writing.connection, only=lambda name, _: name in tables.metadata.tables and name != "heartbeats")
        is_used = any(writing.connection.scalar(sa.select(sa.func.count()).select_from(t)) for t in ours.sorted_tables)
        if is_used or writing.connection.scalar(sa.text("SELECT version_num FROM alembic_version")) != revision:
            raise MoorageError(f"{target} is already in use, and was left as it is; give an empty database")
        for table in ours.sorted_tables:
            rows = reading.connection.execute(sa.select(table).execution_options(yield_per=_ROWS_AT_ONCE))
            for part in rows.mappings().partitions():
                writing.connection.execute(table.insert(), [dict(row) for row in part])
            if target.is_shared and "id" in table.c and isinstance(table.c.id.type, sa.Integer):
                sequence = sa.func.pg_get_serial_sequence(table.name, "id")
                writing.connection.execute(sa.select(sa.func.setval(sequence, sa.func.max(table.c.id))))


def seal_backup(backup: Database, key: str) -> None:
    """Adds the key, and makes the backup one file."""
    with backup.write() as tx:
        _KEY.create(tx.connection)
        tx.connection.execute(_KEY.insert(), {"key": key})
    backup.close()


def key_in(backup: Database) -> str:
    with backup.read() as tx:
        if not sa.inspect(tx.connection).has_table(_KEY.name):
            raise MoorageError("The file is not a backup that `moorage db backup` made")
        if tx.connection.exec_driver_sql("PRAGMA integrity_check").scalar() != "ok":
            raise MoorageError("The backup is damaged")
        return str(tx.connection.scalar(sa.select(_KEY.c.key)))
