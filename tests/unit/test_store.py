from dataclasses import replace
from pathlib import Path

import pytest
import sqlalchemy as sa
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from alembic.script import ScriptDirectory
from hypothesis import given
from hypothesis import strategies as st

from moorage.model.errors import MoorageError
from moorage.model.lookup import Page
from moorage.model.node_settings import Taint
from moorage.pki import certificates
from moorage.pki.sealing import Sealer
from moorage.store import migrations, tables
from moorage.store.database import Database
from tests.support.records import a_cluster, a_template
from tests.support.server import stored_in


@pytest.mark.main_path
def test_the_migrations_make_todays_tables(database):
    assert ScriptDirectory(str(Path(migrations.__file__).parent)).get_current_head() == migrations.NEWEST
    with database.read() as tx:
        assert compare_metadata(MigrationContext.configure(tx.connection), tables.metadata) == []


def test_a_file_that_is_no_database_is_left_as_it_is(tmp_path):
    path = tmp_path / "moorage.db"
    path.write_text("notes " * 1000)
    with pytest.raises(MoorageError, match="not a database"):
        Database(path).migrate()
    assert path.read_text() == "notes " * 1000


@pytest.mark.main_path
def test_a_failed_transaction_stores_and_announces_nothing(database):
    announced = []

    def fail():
        with database.write() as tx:
            tx.templates.add(a_template())
            tx.after_commit.append(lambda: announced.append(True))
            raise MoorageError

    with pytest.raises(MoorageError):
        fail()
    with database.read() as tx:
        assert (tx.templates.page(None, Page()), announced) == ([], [])


@pytest.mark.main_path
def test_keys_are_stored_encrypted(database, tmp_path):
    template, sealer = a_template(), Sealer(Sealer.new_key())
    cluster = a_cluster(template)
    keys = certificates.new_keyring(cluster.uuid)
    with database.write() as tx:
        tx.templates.add(template)
        tx.clusters.add(cluster)
        tx.keys.add(cluster.uuid, keys, sealer)
    stored = stored_in(tmp_path, database.is_shared and database.url.replace("+psycopg", ""))
    assert b"BEGIN CERTIFICATE" in stored
    assert b"PRIVATE KEY" not in stored
    assert "PRIVATE KEY" not in repr(keys)
    with database.read() as tx:
        assert tx.keys.get(cluster.uuid, sealer) == keys


@given(
    rows=st.lists(st.tuples(st.sampled_from([None, "a", "b"]), st.booleans()), max_size=8),
    key=st.sampled_from(["id", "tags", "public", "created_at"]),
    descending=st.booleans(),
    limit=st.integers(1, 4),
)
def test_pages_hold_every_row_once_in_order(database, rows, key, descending, limit):
    templates = [a_template(tags=tags, public=public) for tags, public in rows]
    with database.write() as tx:
        tx.connection.execute(tables.templates.delete())  # The last example's.
        for template in templates:
            tx.templates.add(template)
        seen = []
        while page := tx.templates.page(None, Page(limit, seen[-1].uuid if seen else None, key, descending)):
            seen += page
            assert len(seen) <= len(rows)
    ascending = sorted(templates, key=lambda item: str(getattr(item, key, None) or ""))
    assert seen == (ascending[::-1] if descending else ascending)


def test_a_page_costs_one_query_whatever_its_size(database):
    template, statements = a_template(), []
    with database.write() as tx:
        tx.templates.add(template)
        for _ in range(30):
            tx.clusters.add(a_cluster(template, node_count=2))
        sa.event.listen(tx.connection, "before_cursor_execute", lambda *call: statements.append(call[2]))
        for limit in (1, 30):
            statements.clear()
            assert [item.node_count for item in tx.clusters.page(None, Page(limit))] == limit * [2]
            assert len(statements) == 1


def test_a_cluster_comes_back_as_it_was_stored(database):
    template = a_template()
    cluster = a_cluster(template, labels={"é": "\\"})
    group = replace(cluster.default_workers, node_taints=(Taint("k", "NoExecute"),), nodes_to_remove=("n",))
    cluster = cluster.with_group(group)
    with database.write() as tx:
        tx.templates.add(template)
        tx.clusters.add(cluster)
        stored = tx.clusters.get(cluster.uuid)
    assert replace(stored, nodegroups=tuple(replace(item, id=None) for item in stored.nodegroups)) == cluster
