"""Backups, moves, wrong keys, newer releases and a full disk."""

import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import pytest

from moorage.client import ApiError
from moorage.pki.sealing import Sealer
from moorage.store.database import Database
from tests.support import fake_driver, host
from tests.support.server import Server, eventually, wait_for_reason


def fill(server):
    """Something of each kind, and an operation in flight. Returns what must survive."""
    with server.client() as client:
        token = client.users.add("someone", project="admin").token
        client.templates.create("plain", image_id="ubuntu", labels={"é": "\\"})
        client.clusters.create("kept", template="plain")
        client.federations.create("fleet", host="kept")
        client.clusters.create("stuck", template="plain", wait=False)
        client.clusters.resize("stuck", 3, wait=False)
        return token, client.clusters.ca("kept"), client.clusters.get("kept").raw["created_at"]


def check(server, token, authority, created_at):
    with server.client(token) as client:
        assert (client.clusters.ca("kept"), client.clusters.get("kept").raw["created_at"]) == (authority, created_at)
        assert client.federations.get("fleet").status == "CREATE_COMPLETE"
        assert "BEGIN" not in client.clusters.kubeconfig("kept")
        fake_driver.release(server, "stuck")
        client.clusters.wait("stuck")
        assert len(client.clusters.nodes("stuck")) == 4
        assert client.clusters.create("new", template="plain").labels == {"é": "\\"}


def test_a_move_to_postgresql_and_a_backup_back_to_sqlite(tmp_path, postgres):
    (tmp_path / "second").mkdir()
    url, backup = postgres.new_database(), tmp_path / "site.backup"
    with (
        Server(tmp_path, enabled_drivers="fake") as first,
        Server(tmp_path / "second", enabled_drivers="fake") as second,
    ):
        facts = fill(first.start())
        assert "stop it first" in first.cli("db", "move", url, status=1).stderr
        first.stop()
        first.cli("db", "move", url)
        assert "already in use" in first.cli("db", "move", url, status=1).stderr
        first.configure(database_url=url)
        first.start()
        first.cli("db", "backup", backup)
        assert backup.stat().st_mode & 0o777 == 0o600
        assert [path.name for path in tmp_path.glob("*backup*")] == ["site.backup"]
        check(first, *facts)

        (tmp_path / "cut").write_bytes(backup.read_bytes()[:20_000])
        for junk in (tmp_path / "cut", first.log, first.home.database):
            assert "Error: " in second.cli("db", "restore", junk, status=1).stderr
        assert not second.home.encryption_key.exists()
        second.cli("db", "restore", backup)
        assert "already in use" in second.cli("db", "restore", backup, status=1).stderr
        assert "up to date" in second.cli("db", "upgrade").stderr
        check(second.start(), *facts)


@pytest.mark.parametrize("kind", ["sqlite", "postgresql"])
def test_a_newer_release_or_a_wrong_key_is_refused_and_nothing_is_touched(tmp_path, postgres, kind):
    url = postgres.new_database() if kind == "postgresql" else None
    server = Server(tmp_path, enabled_drivers="fake", **({"database_url": url} if url else {}))
    server.cli("db", "upgrade")

    def refused(words):
        def contents():
            return postgres.dump(url) if url else server.home.database.read_bytes()

        before = contents()
        for command in (["serve"], ["db", "upgrade"], ["db", "backup", tmp_path / "backup"]):
            assert words in server.cli(*command, status=1).stderr
        assert (contents(), (tmp_path / "backup").exists()) == (before, False)

    server.home.encryption_key.write_text(Sealer.new_key())
    refused("is not the key")
    server.home.encryption_key.unlink()
    refused("is missing")
    bump = "UPDATE alembic_version SET version_num = '9999'"
    if url:
        postgres.execute(url, bump)
    else:
        with closing(sqlite3.connect(server.home.database)) as connection, connection:
            connection.execute(bump)
    refused("newer release")


def test_a_full_disk_refuses_requests_and_holds_operations_until_there_is_room(tmp_path):
    host.require_root()
    (disk := tmp_path / "disk").mkdir()
    own_small_disk = ["unshare", "--mount", "sh", "-c", f'mount -t tmpfs -o size=16m tmpfs {disk} && exec "$@"', "sh"]
    server = Server(
        tmp_path, prefix=own_small_disk, enabled_drivers="fake", database_url=f"sqlite:///{disk}/moorage.db"
    )
    try:
        client = server.start().client()
        client.templates.create("plain", image_id="ubuntu")
        client.clusters.create("stuck", template="plain", wait=False)
        wait_for_reason(client, "stuck", "the release")
        inside = Path(f"/proc/{server.process.pid}/root{disk}")
        with pytest.raises(OSError, match="No space"):
            (inside / "ballast").write_bytes(bytes(16 << 20))
        accepted = []

        def is_refused():
            try:
                accepted.append(client.clusters.resize("stuck", len(accepted) % 5, wait=False))
            except ApiError as error:
                return error

        refusal = eventually(is_refused, "the disk to be full")
        assert (refusal.status, "full" in str(refusal)) == (503, True)
        fake_driver.release(server, "stuck")
        eventually(lambda: "waits: The database cannot be used" in server.log.read_text(), "the operation to meet it")
        (inside / "ballast").unlink()
        client.clusters.wait("stuck")
        assert [item.state for item in client.operations.list("stuck")] == (1 + len(accepted)) * ["succeeded"]
        assert len(client.clusters.nodes("stuck")) == 1 + client.clusters.get("stuck").node_count
        for path in inside.glob("moorage.db*"):
            (tmp_path / path.name).write_bytes(path.read_bytes())
        with closing(sqlite3.connect(tmp_path / "moorage.db")) as connection:
            assert connection.execute("PRAGMA integrity_check").fetchall() == [("ok",)]
    finally:
        server.stop()


def test_a_write_that_fails_for_the_queue_alone_strands_no_cluster(tmp_path):
    """A disk can fill between our last write and DBOS's."""
    with Server(tmp_path, enabled_drivers="fake") as server, server.start().client() as client:
        client.templates.create("plain", image_id="ubuntu")
        overflow = "BEGIN SELECT abs(-9223372036854775807 - 1); END"
        server.sql(f"CREATE TRIGGER no_step BEFORE INSERT ON operation_outputs {overflow}")
        server.sql(f"CREATE TRIGGER no_end BEFORE UPDATE ON workflow_status WHEN OLD.status = 'PENDING' {overflow}")
        client.clusters.create("c", template="plain")
        eventually(lambda: "integer overflow" in server.log.read_text(), "DBOS to meet it")
        resize = client.clusters.resize("c", 2, wait=False)
        for trigger in ("no_step", "no_end"):
            server.sql(f"DROP TRIGGER {trigger}")
        eventually(lambda: client.operations.get(resize.id).state == "succeeded", "the next operation")


@pytest.mark.parametrize(
    ("held", "wanted", "waits"), [("a", "b", False), ("a", "a", True), ("a", None, True), (None, "a", True)]
)
def test_on_postgresql_only_writes_to_the_same_cluster_take_turns(postgres, held, wanted, waits):
    url = postgres.new_database()

    def write():
        with database.write(wanted):
            pass

    def is_blocked():
        return bool(postgres.execute(url, "SELECT 1 FROM pg_locks WHERE locktype = 'advisory' AND NOT granted"))

    with closing(Database(url)) as database, ThreadPoolExecutor() as pool:
        with database.write(held) as tx:
            database.allow_long_transaction(tx)
            other = pool.submit(write)
            eventually(lambda: other.done() or is_blocked(), "the other write")
            assert other.done() != waits
        other.result()
