import json
import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from moorage.model.driver_state import MemoryState
from moorage.model.errors import InvalidError, MoorageError, NotFoundError
from moorage.pki.sealing import Sealer
from moorage.store import migrations, tables, transfer
from moorage.store.database import Database
from moorage.store.driver_state import StoredState
from tests.support.records import a_cluster, a_template
from tests.support.server import REPOSITORY

SEALER = Sealer(Sealer.new_key())


def stored(database, driver="one", cluster_id=None):
    return StoredState(lambda: (database, SEALER), driver, cluster_id)


@pytest.fixture(params=["memory", "database"])
def state(request, database):
    return MemoryState() if request.param == "memory" else stored(database)


@pytest.fixture
def cluster(database):
    cluster = a_cluster(template := a_template())
    with database.write() as tx:
        tx.templates.add(template)
        tx.clusters.add(cluster)
    return cluster


def take_next(data):
    data["next"] = data.get("next", 0) + 1
    return data["next"]


def test_a_change_that_fails_or_is_not_json_stores_nothing(state):
    def fail(data):
        data["half"] = "done"
        raise InvalidError("no")

    with pytest.raises(InvalidError):
        state.update(fail)
    with pytest.raises(MoorageError, match="must be JSON"):
        state.update(lambda data: data.update(hosts={"a set"}))
    state.read()["only"] = "a copy"
    assert state.read() == {}


@pytest.mark.parametrize("earlier", [0, 1])
def test_a_change_is_made_again_when_another_writer_got_in_first(state, earlier):
    others = [lambda: state.update(take_next)]
    for _ in range(earlier):
        state.update(take_next)

    def overtaken(data):
        if others:
            others.pop()()
        return take_next(data)

    assert state.update(overtaken) == earlier + 2


def test_replicas_never_take_the_same_number(database):
    with closing(Database(database.url)) as other, ThreadPoolExecutor(4) as pool:
        taken = pool.map(lambda replica: stored(replica).update(take_next), [database, other] * 20)
        assert sorted(taken) == list(range(1, 41))


def test_state_is_apart_encrypted_copied_and_deleted_with_its_cluster(database, cluster, tmp_path):
    own, shared = stored(database, cluster_id=cluster.uuid), stored(database)
    own.update(lambda data: data.update(key="the-cluster's-secret"))
    shared.update(lambda data: data.update(key="the-driver's-secret"))
    assert stored(database, "another").read() == {}
    with closing(Database(tmp_path / "copy.db")) as copy:
        transfer.copy(database, copy)
        assert (stored(copy, cluster_id=cluster.uuid).read(), stored(copy).read()) == (own.read(), shared.read())
    assert b"s-secret" not in b"".join(path.read_bytes() for path in tmp_path.glob("copy.db*"))

    with database.write() as tx:
        tx.connection.execute(tables.clusters.delete())
    assert (own.read(), shared.read()) == ({}, {"key": "the-driver's-secret"})
    with pytest.raises(NotFoundError):
        own.update(take_next)


@pytest.mark.parametrize("revision", migrations.REVISIONS[1:])
def test_state_of_each_revision_still_opens(tmp_path, revision):
    stem = REPOSITORY / "tests/fixtures" / revision
    with closing(sqlite3.connect(tmp_path / "old.db")) as old:
        old.executescript(stem.with_suffix(".sql").read_text())
        (cluster_id,) = old.execute("SELECT uuid FROM clusters").fetchone()
    with closing(Database(tmp_path / "old.db")) as database:
        database.migrate()
        store = (database, Sealer(json.loads(stem.with_suffix(".json").read_text())["key"]))
        assert [StoredState(lambda: store, "fake", owner).read() for owner in (None, cluster_id)] == 2 * [{"kept": "é"}]
