"""Alembic migrations. A released one never changes, and a new one only adds: see docs/guides/production.md."""

from pathlib import Path

import sqlalchemy as sa
from alembic import command
from alembic.config import Config

REVISIONS = ("0001", "0002", "0003")
NEWEST = REVISIONS[-1]


def upgrade(connection: sa.Connection, revision: str) -> None:
    config = Config(attributes={"connection": connection})
    config.set_main_option("script_location", str(Path(__file__).parent).replace("%", "%%"))
    command.upgrade(config, revision)
