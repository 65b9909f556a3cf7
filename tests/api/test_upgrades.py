"""Upgrades, rotations, add-ons and healing, through a real server and the stand-in driver."""

import base64

import pytest

from moorage.client import ApiError, OperationFailedError
from moorage.pki import certificates
from tests.support import fake_driver
from tests.support.server import REPOSITORY, Server, eventually, wait_for_reason

SHOP = (REPOSITORY / "examples/shop/manifest.yaml").read_text()


@pytest.fixture
def old(client):
    for image in ("ok-1.32", "ok-1.33", "ok-1.34", "ok-1.35", "fail-1.34", "noworkers-1.34", "stuck-1.34"):
        client.templates.create(image, image_id=image, master_lb_enabled=True, labels={"tier": image})
    return client.clusters.create("c", template="ok-1.33", master_count=3, node_count=2)


def running(client):
    return [node.version for node in client.clusters.nodes("c")]


def test_a_refused_upgrade_changes_nothing(client, old):
    client.nodegroups.create("c", "extra")
    client.templates.create("calico", image_id="ok-1.34", network_driver="calico")
    client.templates.create("local", image_id="k8s-1.34")
    before = client.clusters.get("c").raw, client.operations.list("c")
    for template, nodegroup, status, words in (
        ("ok-1.32", None, 400, "never downgraded"),
        ("ok-1.35", None, 400, "go to 1.34, then 1.35"),
        ("ok-1.34", "default-worker", 400, "ahead of the control plane"),
        ("ok-1.34", "extra", 409, "only to its cluster's template"),
        ("ok-1.34", "nothing", 404, "no node group"),
        ("local", None, 400, "cannot change the driver"),
        ("calico", None, 400, "cannot change the network_driver"),
        ("nothing", None, 404, "no cluster template"),
    ):
        for ask in (client.clusters.upgrade, client.clusters.plan_upgrade):
            with pytest.raises(ApiError, match=words) as refusal:
                ask("c", template, nodegroup=nodegroup)
            assert refusal.value.status == status
    with pytest.raises(ApiError, match="ahead of the control plane"):
        client.nodegroups.create("c", "early", image_id="ok-1.34")
    assert len(client.clusters.plan_upgrade("c", "ok-1.34", max_batch_size=2).steps) == 5
    assert (client.clusters.get("c").raw, client.operations.list("c")) == before


def test_to_magnums_clients_the_default_workers_stand_for_the_cluster(client, http, old):
    def upgrade(template, nodegroup):
        body = {"cluster_template": template, "max_batch_size": 1, "nodegroup": nodegroup}  # As Horizon sends it.
        assert http.post("/v1/clusters/c/actions/upgrade", json=body).status_code == 202
        client.clusters.wait("c")

    masters = client.clusters.nodes("c")[:3]
    client.templates.create("rebuilt", image_id="rebuilt-1.33", master_lb_enabled=True)
    upgrade("rebuilt", "default-worker")
    assert client.clusters.nodes("c")[:3] == masters, "workers that can move alone do so"
    assert client.nodegroups.get("c", "default-worker").image_id == "rebuilt-1.33"

    upgrade("ok-1.34", "default-worker")
    assert running(client) == 5 * ["v1.34.3"]
    assert client.clusters.get("c").cluster_template_id == client.templates.get("ok-1.34").uuid


@pytest.mark.main_path
def test_group_by_group(client, old):
    client.nodegroups.create("c", "extra")
    client.clusters.upgrade("c", "ok-1.34", nodegroup="default-master")
    assert running(client) == 3 * ["v1.34.3"] + 3 * ["v1.33.3"]
    with pytest.raises(ApiError, match="is in use"):
        client.templates.delete("ok-1.33")
    client.clusters.upgrade("c", "ok-1.34", nodegroup="extra")
    client.clusters.resize("c", 3)
    assert running(client) == 3 * ["v1.34.3"] + 3 * ["v1.33.3"] + ["v1.34.3"]
    kept = client.clusters.nodes("c")[:3]
    client.clusters.upgrade("c", "ok-1.34")
    cluster = client.clusters.get("c")
    assert (running(client), client.clusters.nodes("c")[:3]) == (7 * ["v1.34.3"], kept)
    assert (cluster.labels, cluster.coe_version) == ({"tier": "ok-1.34"}, "v1.34.3")
    assert client.nodegroups.get("c", "extra").image_id == "ok-1.34"
    client.templates.delete("ok-1.33")


@pytest.mark.parametrize(
    ("faulty", "then", "masters"),
    [
        ("fail-1.34", "ok-1.33", "v1.33.3"),
        ("noworkers-1.34", "ok-1.33", "v1.34.3"),
        ("fail-1.34", "ok-1.34", "v1.34.3"),
    ],
)
def test_from_a_failure_one_can_retry_go_back_or_go_on(client, old, faulty, then, masters):
    for _ in range(2):
        with pytest.raises(OperationFailedError, match="told to fail"):
            client.clusters.upgrade("c", faulty)
        assert client.clusters.get("c").status == "UPDATE_FAILED"
        assert [node.state for node in client.clusters.nodes("c")].count("unhealthy") == 1
    ending = client.clusters.upgrade("c", then).reason
    assert ("never downgraded" in ending) == (faulty == "noworkers-1.34")
    assert running(client) == 3 * [masters] + 2 * [f"v{then[3:]}.3"]
    assert client.clusters.get("c").status == "UPDATE_COMPLETE"


def test_a_rollback_puts_everything_back(client, old):
    nodes = client.clusters.nodes("c")
    with pytest.raises(OperationFailedError):
        client.clusters.upgrade("c", "fail-1.34", rollback=True)
    client.clusters.wait("c")
    cluster = client.clusters.get("c")
    assert (cluster.status, cluster.cluster_template_id) == ("ROLLBACK_COMPLETE", old.cluster_template_id)
    assert (cluster.labels, client.clusters.nodes("c")) == (old.labels, nodes)


def test_a_rollback_leaves_out_a_group_that_was_deleted_meanwhile(server, client, old):
    client.clusters.create("stuck-late", template="ok-1.33", wait=False)
    client.nodegroups.create("stuck-late", "extra", wait=False)
    client.clusters.upgrade("stuck-late", "fail-1.34", rollback=True, wait=False)
    client.nodegroups.delete("stuck-late", "extra", wait=False)
    fake_driver.release(server, "stuck-late")
    eventually(lambda: client.clusters.get("stuck-late").status == "ROLLBACK_COMPLETE", "the rollback")
    assert [node.state for node in client.clusters.nodes("stuck-late")] == ["ready", "ready"]


def test_one_upgrade_at_a_time_and_a_resize_does_not_hide_a_cancelled_one(client, old):
    first = client.clusters.upgrade("c", "stuck-1.34", wait=False)
    assert client.clusters.get("c").status == "UPDATE_IN_PROGRESS"
    assert client.clusters.upgrade("c", "stuck-1.34", wait=False).id == first.id
    with pytest.raises(ApiError, match=first.id):
        client.clusters.upgrade("c", "ok-1.34")
    eventually(lambda: "the release" in client.clusters.get("c").status_reason, "the new master")
    assert [node.state for node in client.clusters.nodes("c")] == ["old", "old", "old", "joining", "ready", "ready"]
    with pytest.raises(ApiError, match="An upgrade is using"):
        client.templates.delete("stuck-1.34")
    resize = client.clusters.resize("c", 3, nodegroup="default-master", wait=False)
    with pytest.raises(ApiError, match="Only a rollout"):
        client.operations.pause(resize.id)
    client.operations.cancel(first.id)
    with pytest.raises(OperationFailedError, match="3 of the nodes of default-master are left from an upgrade"):
        client.operations.wait(resize.id)
    assert client.operations.get(first.id).state == "cancelled"


def test_an_upgrade_waits_behind_a_create(server, client, old):
    client.clusters.create("stuck-young", template="ok-1.33", wait=False)
    operation = client.clusters.upgrade("stuck-young", "ok-1.34", wait=False)
    fake_driver.release(server, "stuck-young")
    assert "Looking for what would stop" in str(client.operations.wait(operation.id).events)
    assert client.clusters.get("stuck-young").coe_version == "v1.34.3"


def test_a_rotation_gives_both_authorities_meanwhile_and_only_the_new_one_afterwards(client, old):
    before = client.clusters.ca("c")
    blocker = client.clusters.upgrade("c", "stuck-1.34", wait=False)
    wait_for_reason(client, "c", "the release")
    rotation = client.clusters.rotate_ca("c", wait=False)
    assert client.clusters.rotate_ca("c", wait=False).id == rotation.id
    assert client.clusters.ca("c").endswith(before)
    assert client.clusters.ca("c").count("BEGIN") == 2
    for operation in (rotation, blocker):
        client.operations.cancel(operation.id)
    eventually(lambda: client.clusters.get("c").status == "UPDATE_FAILED", "the cancels")
    client.clusters.upgrade("c", "ok-1.33")
    client.clusters.rotate_ca("c")
    after = client.clusters.ca("c")
    assert (after.count("BEGIN"), before in after) == (1, False)
    request, key = certificates.new_request("a", "b")
    assert certificates.is_trusted(client.clusters.sign("c", request), key, after, certificates._CLOCK_SKEW)


def test_addons_are_checked_kept_secret_and_fixed_once_in_use(server, client, http, project):
    path = "clustertemplates/plain/addons"
    assert http.get(path).status_code == 404
    secret = SHOP.replace("12 anchors", "hunter2")
    reply = http.put(path, content=secret, headers={"Content-Type": "application/x-yaml"})
    assert reply.json()["releases"] == ["shop/shop-stock", "shop/shop-front"]
    chart = {"Chart.yaml": base64.b64encode(b"name: x").decode()}
    for body, words in (
        ({"manifest": "a: ["}, "manifest:"),
        ({"manifest": SHOP.replace("[stock, front]", "[stock, back]")}, "there is no Chart back"),
        ({"manifest": SHOP, "charts": {"stock": {}}}, "needs a Chart.yaml"),
        ({"manifest": SHOP, "charts": {"stock": chart | {"../x": ""}}}, "not a plain path"),
        ({"manifest": SHOP, "charts": {"stock": chart | {"x": "!"}}}, "base64"),
    ):
        reply = http.put(path, json=body)
        assert (reply.status_code, words in reply.text) == (400, True), reply.text
    assert client.templates.addons("plain").manifest == secret
    with server.client(server.add_user(f"reader-{project}", project, "reader")) as reader:
        assert reader.templates.addons("plain").manifest is None
    stored = server.stored()
    assert b"hunter2" not in stored
    assert base64.b64encode(secret.encode()) not in stored
    client.clusters.create("c", template="plain")
    with pytest.raises(ApiError, match="its add-ons cannot be changed"):
        client.templates.remove_addons("plain")
    client.templates.create("less", image_id="ubuntu")
    client.templates.set_addons("less", SHOP.replace("[stock, front]", "[stock]"))
    (stays,) = [step for step in client.clusters.plan_upgrade("c", "less").steps if step.startswith("Leave")]
    assert "shop/shop-front installed, though less does not have it" in stays


def test_credentials_go_when_they_are_replaced_or_their_cluster_goes(server, client):
    client.clusters.create("keyed", template="plain")
    (first,) = fake_driver.credentials(server, "keyed")
    client.clusters.rotate_credential("keyed")
    assert len({first, *fake_driver.credentials(server, "keyed")}) == 2
    client.clusters.delete("keyed")
    assert fake_driver.credentials(server, "keyed") == []
    client.clusters.create("clinging", template="plain")
    assert "Could not remove the credential clinging-" in client.clusters.delete("clinging").reason


def test_the_watcher_heals_a_few_dead_nodes_and_renews_old_certificates(tmp_path):
    with Server(tmp_path, enabled_drivers="fake", health_seconds=0.1, heal_after_seconds=0.5) as server:
        client = server.start().client()
        client.templates.create("plain", image_id="ubuntu")
        healing = {"auto_healing_enabled": "True"}
        clusters = {
            name: client.clusters.create(
                name, template="plain", node_count=4, labels={} if name == "unasked" else healing
            )
            for name in ("unasked", "few", "most", "aged")
        }
        with client:
            server.stop()
            for name, count in (("unasked", 1), ("most", 3), ("few", 2)):
                for number in range(count):
                    fake_driver.stop_machine(server, clusters[name], f"default-worker.{number}")
            fake_driver.age_machine(server, clusters["aged"], "default-master.0", days=300)
            fake_driver.age_machine(server, clusters["aged"], "default-worker.0", days=200)
            server.start()
            for name, action in (("few", "heal"), ("aged", "renew-certificates")):
                eventually(lambda: client.operations.list(name)[0].action == action, action)  # noqa: B023
                client.clusters.wait(name)
            assert fake_driver.machines(server, clusters["few"])[1:] == [f"default-worker.{n}" for n in range(2, 6)]
            assert fake_driver.machines(server, clusters["aged"])[:2] == ["default-master.1", "default-worker.0"]
            assert client.clusters.get("few").health_status == "HEALTHY"
            for name in ("unasked", "most"):
                cluster = client.clusters.get(name)
                assert (cluster.status, cluster.health_status) == ("CREATE_COMPLETE", "UNHEALTHY")
                assert cluster.health_status_reason["default-worker.0.Ready"] == "False"
