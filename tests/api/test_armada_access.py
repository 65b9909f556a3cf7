"""Who may call Armada's routes. The stand-in cluster has no API, so a caller who is let in gets no further."""

import pytest

from moorage.api.armada.routes import router

# The statuses of nobody, a reader, a member, an admin and another project's member: on a cluster, then without.
# `in` is anything but a refusal of the caller.
CHANGING = ("403 403 in in 404", "403 403 403 in 403")
READING = ("403 in in in 404", "403 403 403 in 403")
ROUTES = {
    "POST /apply": CHANGING,
    "POST /tests": CHANGING,
    "GET /test/{release}": CHANGING,
    "GET /test/{namespace}/{release}": CHANGING,
    "POST /rollback/{release}": CHANGING,
    "POST /validatedesign": READING,
    "GET /releases": READING,
    "GET /status": READING,
    "GET /health": ("in in in in in", "in in in in in"),
    "GET /metrics": ("403 in in in 404", "in in in in in"),
}


@pytest.fixture(scope="module")
def tokens(server):
    found = [server.add_user(f"armada-{role}", "armada", role) for role in ("reader", "member", "admin")]
    with server.client(found[1]) as member:
        member.templates.create("plain", image_id="ubuntu")
        member.clusters.create("fleet", template="plain")
    return ["", *found, server.add_user("armada-abroad", "armada-abroad", "member")]


def test_the_table_holds_every_route():
    assert {
        f"{method} {route.path.removeprefix('/api/v1.0')}" for route in router.routes for method in route.methods
    } == ROUTES.keys()


@pytest.mark.parametrize("route", ROUTES)
def test_every_route_as_every_caller(server, tokens, route):
    def answer(prefix, token):
        reply = http.request(method, f"{prefix}api/v1.0{path}", headers={"X-Auth-Token": token})
        return str(reply.status_code) if reply.status_code == 403 or "There is no cluster" in reply.text else "in"

    method, path = route.split()
    with server.http() as http:
        assert (
            tuple(" ".join(answer(prefix, token) for token in tokens) for prefix in ("armada/fleet/", ""))
            == ROUTES[route]
        )
