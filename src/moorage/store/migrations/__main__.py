"""Upgrades the database at the given path, in one transaction: a failure leaves it as it was.

It is a program of its own so that the server never holds Alembic, a tenth of its memory.
"""

import sys
from pathlib import Path

import sqlalchemy as sa
from alembic import command
from alembic.config import Config
from alembic.util import CommandError

from moorage.store.database import Database


def main(path: Path) -> None:
    config = Config()
    config.set_main_option("script_location", str(Path(__file__).parent).replace("%", "%%"))
    database = Database(path)
    try:
        with database.write() as tx:
            config.attributes["connection"] = tx.connection
            command.upgrade(config, "head")
    except CommandError:
        sys.exit("it was written by a newer release of Moorage; use that one")
    except sa.exc.DatabaseError as error:
        sys.exit(str(error.orig))
    finally:
        database.close()


if __name__ == "__main__":
    main(Path(sys.argv[1]))
