"""Magnum's own database. Its tables are read as they are, so a column that a release lacks is simply absent."""

from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import sqlalchemy as sa

from moorage.model.errors import MoorageError

Row = dict[str, Any]
_TABLES = ("cluster_template", "cluster", "nodegroup", "quotas", "x509keypair")
_DRIVERS = {
    "mysql": "mysql+pymysql",
    "mariadb": "mysql+pymysql",
    "postgresql": "postgresql+psycopg",
    "sqlite": "sqlite",
}
_EXTRAS = {"pymysql": "mysql", "psycopg": "postgres"}
# So that a running Magnum is seen at one moment, and the database itself would refuse a write of ours.
_READ_ONLY = {
    "mysql": (
        "SET SESSION TRANSACTION ISOLATION LEVEL REPEATABLE READ",
        "START TRANSACTION READ ONLY, WITH CONSISTENT SNAPSHOT",
    ),
    "postgresql": ("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ READ ONLY",),
    "sqlite": ("PRAGMA query_only = ON", "BEGIN"),
}


def read(url: str) -> dict[str, list[Row]]:
    """By a table's name, its rows in the order of their making."""
    with _connected(url) as connection:
        for statement in _READ_ONLY[connection.dialect.name]:
            connection.exec_driver_sql(statement)
        if missing := set(_TABLES) - set(sa.inspect(connection).get_table_names()):
            raise MoorageError(
                f"That is not the database of a Magnum of the last years: it lacks the table {min(missing)}"
            )
        found = {name: sa.Table(name, sa.MetaData(), autoload_with=connection, resolve_fks=False) for name in _TABLES}
        return {
            name: [dict(row) for row in connection.execute(sa.select(table).order_by(table.c.id)).mappings()]
            for name, table in found.items()
        }


@contextmanager
def refusing_clashes() -> Iterator[None]:
    """Around the write of an import. Magnum's tables allow what ours do not, such as a missing owner."""
    try:
        yield
    except sa.exc.IntegrityError as error:
        raise MoorageError(f"One of Magnum's records does not fit, so nothing was imported: {error.orig}") from None


def delete_certificates(url: str, uuids: Collection[str]) -> None:
    table = sa.table("x509keypair", sa.column("uuid"))
    with _connected(url) as connection:
        connection.execute(table.delete().where(table.c.uuid.in_(uuids)))
        connection.commit()


@contextmanager
def _connected(url: str) -> Iterator[sa.Connection]:
    try:
        address = sa.make_url(url)
        # `plugin` is DevStack's own.
        address = address.set(drivername=_DRIVERS[address.get_backend_name()]).difference_update_query(["plugin"])
    except (sa.exc.ArgumentError, ValueError, KeyError):
        # It may hold a password, so it is not repeated.
        raise MoorageError("Magnum's database must be named by a URL of mysql, mariadb, postgresql or sqlite") from None
    if address.drivername == "sqlite" and not Path(address.database or "").is_file():
        raise MoorageError(f"There is no file {address.database}, where Magnum's database should be")
    try:
        with sa.create_engine(address, poolclass=sa.NullPool, hide_parameters=True).connect() as connection:
            yield connection
    except ModuleNotFoundError as error:
        raise MoorageError(f"That database needs: pip install 'moorage[{_EXTRAS.get(error.name or '')}]'") from None
    except sa.exc.DBAPIError as error:
        raise MoorageError(f"Cannot use Magnum's database {address.render_as_string()}: {error.orig}") from None
