"""Upgrades a database to the given revision, in one transaction: a failure leaves it as it was.

It is a program of its own so that the server never holds Alembic, a tenth of its memory. The URL comes on
standard input, as it may hold a password.
"""

import sys
from pathlib import Path

import sqlalchemy as sa
from alembic import command
from alembic.config import Config

from moorage.model.errors import MoorageError
from moorage.store.database import Database


def main(url: str, revision: str) -> None:
    config = Config()
    config.set_main_option("script_location", str(Path(__file__).parent).replace("%", "%%"))
    database = Database(url)
    try:
        with database.write() as tx:
            database.allow_long_transaction(tx)
            config.attributes["connection"] = tx.connection
            command.upgrade(config, revision)
    except MoorageError as error:
        sys.exit(str(error))
    except sa.exc.DatabaseError as error:
        sys.exit(str(error.orig))
    finally:
        database.close()


if __name__ == "__main__":
    main(sys.stdin.read(), sys.argv[1])
