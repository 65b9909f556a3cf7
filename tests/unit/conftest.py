import shutil

import pytest

from moorage.store.database import Database
from tests.support.server import Server


@pytest.fixture(scope="session")
def migrated(tmp_path_factory):
    path = tmp_path_factory.mktemp("empty") / "moorage.db"
    database = Database(path)
    database.migrate()
    database.close()
    return path


@pytest.fixture
def database(migrated, tmp_path):
    database = Database(
        Server.postgres.new_database() if Server.postgres else shutil.copy(migrated, tmp_path / "moorage.db")
    )
    database.migrate()
    yield database
    database.close()
