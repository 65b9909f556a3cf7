"""Nothing may block the server's event loop. The database refuses to, so a route that tried would answer 500."""

import asyncio
from contextlib import closing

import pytest

from moorage.store.database import Database
from moorage.util import blocking


@pytest.mark.parametrize("kind", ["read", "write"])
def test_the_database_refuses_the_servers_loop_and_serves_its_threads(tmp_path, kind):
    def use():
        with getattr(database, kind)() as tx:
            return tx.clusters.find("none", None)

    async def serve():
        blocking.protect_event_loop()
        with pytest.raises(RuntimeError, match="event loop"):
            use()
        return await asyncio.to_thread(use)

    with closing(Database(tmp_path / "moorage.db")) as database:
        database.migrate()
        assert asyncio.run(serve()) == []


def test_a_login_by_token(http, token):
    proof = {"methods": ["token"], "token": {"id": token}}
    reply = http.post("identity/v3/auth/tokens", json={"auth": {"identity": proof}})
    assert reply.status_code == 201
    assert http.get("v1/clusters", headers={"X-Auth-Token": reply.headers["X-Subject-Token"]}).status_code == 200


@pytest.mark.parametrize(
    "route",
    ["POST apply", "POST validatedesign", "GET releases", "GET status", "GET test/r", "POST tests", "POST rollback/r"],
)
def test_armadas_routes_look_their_cluster_up(http, route):
    method, path = route.split()
    reply = http.request(method, f"armada/missing/api/v1.0/{path}")
    assert (reply.status_code, reply.json()["message"]) == (404, "There is no cluster 'missing'")


def test_armadas_metrics_look_their_cluster_up(http, client):
    cluster = client.clusters.create("measured", template="plain")
    assert "armada_apply_attempt" in http.get(f"armada/{cluster.uuid}/api/v1.0/metrics").raise_for_status().text
