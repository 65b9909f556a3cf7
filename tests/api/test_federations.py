"""Federations of the stand-in driver's clusters. tests/upgrades has real ones."""

import pytest

from moorage.client import ApiError, OperationFailedError
from tests.support import fake_driver
from tests.support.server import eventually


@pytest.fixture
def fleet(client):
    for image in ("ok-1.33", "ok-1.34", "ok-1.35", "fail-1.34", "stuckfleet-1.34"):
        client.templates.create(image, image_id=image)
    for name in "abcd":
        client.clusters.create(name, template="ok-1.33", wait=False)
    for name in "abcd":
        client.clusters.wait(name)
    return client.federations.create("fleet", host="a", members=list("abcd"))


def versions(client):
    return [member["coe_version"][3:5] for member in client.federations.get("fleet").members]


def test_joining_leaving_and_deleting(server, client, http, fleet, project):
    assert (fleet.status, fleet.health_status, versions(client)) == ("CREATE_COMPLETE", "HEALTHY", 4 * ["33"])
    for name, way_out in (("a", "delete that"), ("b", "have it leave")):
        with pytest.raises(ApiError, match=f"federation fleet; first {way_out}") as refusal:
            client.clusters.delete(name)
        assert refusal.value.status == 409
    b = fleet.member_ids[1]
    patch = [
        {"op": "remove", "path": "/member_ids", "value": b},
        {"op": "add", "path": "/properties/dns-zone", "value": "x."},
    ]
    assert http.patch("federations/fleet", json=patch).json() == {"uuid": fleet.uuid}
    assert http.get("federations/fleet").json()["properties"] == {"dns-zone": "x."}
    client.federations.create("other", host="b")

    with server.client(server.add_user(f"other-{project}", f"other-{project}", "member")) as stranger:
        stranger.templates.create("t", image_id="ubuntu")
        theirs = stranger.clusters.create("theirs", template="t")
    client.clusters.create("free", template="plain")
    before = client.federations.get("fleet").member_ids
    for change, words in (
        ({"join": ["free", "b"]}, "already in the federation other"),
        ({"join": ["c"]}, "already in the federation fleet"),
        ({"join": ["free", theirs.uuid]}, "There is no cluster"),
        ({"leave": ["c", "b"]}, "has no member 'b'"),
    ):
        with pytest.raises(ApiError, match=words):
            client.federations.update("fleet", **change)
    assert client.federations.get("fleet").member_ids == before
    assert len(client.federations.update("fleet", join=["free"], name="navy").members) == 4
    client.federations.delete("navy")
    assert [item.name for item in client.federations.list()] == ["other"]
    client.clusters.delete("a")


@pytest.mark.main_path
def test_an_upgrade_checks_all_first_and_stops_at_a_failed_canary(client, fleet):
    client.clusters.upgrade("d", "ok-1.34")
    with pytest.raises(ApiError, match=r"No member was touched. a: .* skip a minor version"):
        client.federations.upgrade("fleet", "ok-1.35")
    assert [bool(item.error) for item in client.federations.plan_upgrade("fleet", "ok-1.35")] == 3 * [True] + [False]
    with pytest.raises(OperationFailedError, match=r"c: .*told to fail. Not touched: a, b, d") as failure:
        client.federations.upgrade("fleet", "fail-1.34", options={"canary": "c", "members_at_once": 2})
    report = [(item["name"], item["wave"], item["state"]) for item in failure.value.operation.members]
    assert report == [("c", 1, "failed"), ("a", 2, "pending"), ("b", 2, "pending"), ("d", 3, "pending")]
    assert [item.action for item in client.operations.list("a")] == ["create"]
    assert client.federations.get("fleet").status == "UPDATE_FAILED"
    client.federations.upgrade("fleet", "ok-1.34", options={"members_at_once": 3})
    assert versions(client) == 4 * ["34"]


def test_a_member_that_sickens_during_the_soak_stops_the_rest(server, client, fleet):
    operation = client.federations.upgrade("fleet", "ok-1.34", options={"soak_seconds": 3600}, wait=False)
    eventually(lambda: "to stay healthy" in client.operations.get(operation.id).reason, "the soak")
    fake_driver.stop_machine(server, client.clusters.get("a"), "default-worker.1")
    with pytest.raises(OperationFailedError, match=r"a is UNHEALTHY after its upgrade \(default-worker.1.Ready: False"):
        client.operations.wait(operation.id)
    assert versions(client) == ["34", "33", "33", "33"]


def test_pause_cancel_a_kill_and_resume(server, client, fleet):
    operation = client.federations.upgrade("fleet", "stuckfleet-1.34", wait=False)
    eventually(lambda: "a: Waiting for the release" in client.operations.get(operation.id).reason, "the canary")
    client.operations.pause(operation.id)
    eventually(lambda: "resume it" in client.clusters.get("a").status_reason, "the pause to reach the member")
    client.operations.cancel(operation.id)
    with pytest.raises(OperationFailedError, match="Cancelled") as cancelled:
        client.operations.wait(operation.id)
    assert [item["state"] for item in cancelled.value.operation.members] == ["cancelled", *3 * ["pending"]]

    operation = client.federations.resume("fleet", wait=False)
    eventually(lambda: "a: Waiting for the release" in client.operations.get(operation.id).reason, "the canary")
    server.kill()
    fake_driver.release(server, "stuckfleet-1.34")
    server.start()
    client.operations.wait(operation.id)
    assert versions(client) == 4 * ["34"]
    assert [item.action for item in client.operations.list("b")] == ["upgrade", "create"]
    with pytest.raises(ApiError, match="no rollout that has failed"):
        client.federations.resume("fleet")
