"""What each revision stored still opens, and its operations in flight are finished."""

import json
import sqlite3
from contextlib import closing

import pytest

from moorage.client import log_in
from moorage.store import migrations
from tests.support import fake_driver
from tests.support.server import REPOSITORY, Server


@pytest.mark.parametrize("revision", migrations.REVISIONS)
@pytest.mark.main_path
def test_a_database_of_each_revision_opens_whole(tmp_path, revision):
    stem, server = REPOSITORY / "tests/fixtures" / revision, Server(tmp_path, enabled_drivers="fake")
    facts = json.loads(stem.with_suffix(".json").read_text())
    for name, text in facts["cloud"].items():
        (server.home.driver_folder("fake") / name).parent.mkdir(parents=True, exist_ok=True)
        (server.home.driver_folder("fake") / name).write_text(text)
    server.home.encryption_key.write_text(facts["key"])
    with closing(sqlite3.connect(server.home.database)) as database:
        database.executescript(stem.with_suffix(".sql").read_text())
    if server.postgres:
        server.cli("db", "move", server.env["MOORAGE_DATABASE_URL"], env={"MOORAGE_DATABASE_URL": ""})

    with server, server.start().client(log_in(server.url, "ada", facts["password"]).token) as client:
        assert client.clusters.ca("old") == facts["authority"]
        assert client.templates.addons("stuck-1.34").name == "shop"
        assert client.quotas.get(client.clusters.get("old").project_id).hard_limit == 7
        assert client.nodegroups.get("old", "extra").node_labels == {"disk": "ssd"}
        fake_driver.release(server, "stuck-1.34")
        client.clusters.wait("old")
        assert {item.state for item in client.operations.list("old")} == {"succeeded"}
        assert [node.version for node in client.clusters.nodes("old")] == 4 * ["v1.34.3"]
        assert client.federations.get("fleet").members[0]["coe_version"] == "v1.34.3"
        assert client.clusters.get("old").labels == {"tier": "é"}
        assert client.clusters.kubeconfig("old")
