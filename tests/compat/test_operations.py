"""The old release is killed with operations of every kind in flight and queued, and today's code finishes them."""

import shutil
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pytest

from moorage.client import log_in
from moorage.pki import certificates
from tests.support.server import Server, eventually, wait_for_reason

SETTINGS = {"enabled_drivers": "fake", "max_clusters_per_project": 50, "heal_after_seconds": 0, "health_seconds": 1}
IMAGES = ("ok-1.33", "ok-1.34", "fail-1.34", "stuck-1.34")
# By cluster: the operations after its create, with "!" on those that must fail; its status; its machines, with m and
# w for the default groups; and their minor version. The numbers show that no step was taken twice.
OUTCOMES = {
    "settled": ("", "CREATE_COMPLETE", "m.0 w.0", 33),
    "creating": ("", "CREATE_COMPLETE", "m.0 w.0", 33),
    "growing": ("resize", "UPDATE_COMPLETE", "m.0 w.0 w.1 w.2", 33),
    "shrinking": ("resize", "UPDATE_COMPLETE", "m.0 w.1", 33),
    "small-updating": ("update! rollback", "ROLLBACK_COMPLETE", "m.0 w.0", 33),
    "small-undoing": ("update! rollback", "ROLLBACK_COMPLETE", "m.0 w.0", 33),
    "adding-group": ("create-nodegroup", "UPDATE_COMPLETE", "m.0 w.0 extra.0 extra.1", 33),
    "changing-group": ("update-nodegroup", "UPDATE_COMPLETE", "m.0 w.0 w.1", 33),
    "dropping-group": ("create-nodegroup delete-nodegroup", "UPDATE_COMPLETE", "m.0 w.0", 33),
    "upgrading": ("upgrade", "UPDATE_COMPLETE", "m.1 w.3 w.4 w.5", 34),
    "bad-upgrade": ("upgrade! rollback", "ROLLBACK_COMPLETE", "m.0 w.0", 33),
    "paused": ("upgrade", "UPDATE_COMPLETE", "m.1 w.1", 34),
    "rotating-early": ("rotate-ca", "UPDATE_COMPLETE", "m.3 w.2", 33),
    "rotating-late": ("rotate-ca", "UPDATE_COMPLETE", "m.3 w.2", 33),
    "rekeying": ("rotate-credential", "UPDATE_COMPLETE", "m.0 w.0", 33),
    "renewing": ("renew-certificates", "UPDATE_COMPLETE", "m.1 w.0", 33),
    "healing": ("heal", "UPDATE_COMPLETE", "m.0 w.1 w.2 w.3", 33),
    "canary": ("upgrade", "UPDATE_COMPLETE", "m.1 w.1", 34),
    "follower": ("upgrade", "UPDATE_COMPLETE", "m.1 w.1", 34),
    "queue": (
        "resize update create-nodegroup update-nodegroup rotate-credential upgrade rotate-ca",
        "UPDATE_COMPLETE",
        "m.4 w.6 w.7 extra.3",
        34,
    ),
}
DELETED = ("deleting", "abandoned")


def interrupt_everything(server, driver):
    """Starts the work, and returns what must survive once all of it hangs midway."""
    cloud, gated = server.home.driver_folder("fake"), []
    with server.client() as admin:
        user = admin.users.add("ada", project="harbour")
        admin.quotas.set("harbour", 40)
    client = server.client(user.token)
    clusters, groups = client.clusters, client.nodegroups
    for image in IMAGES:
        client.templates.create(image, image_id=image)

    def create(name, template="ok-1.33", **options):
        labels = {"tier": "é", "auto_healing_enabled": str(name == "healing")}
        workers = 3 if name in ("shrinking", "upgrading", "healing") else 1
        return clusters.create(name, template=template, node_count=workers, labels=labels, **options)

    def gate(name, method="ensure_nodegroup", call=1):
        (cloud / f"gate-{name}").write_text(f"{method} {call}")
        gated.append(name)
        return name

    unborn = {"creating", "abandoned", "queue"}
    with ThreadPoolExecutor(4) as pool:
        made = {cluster.name: cluster for cluster in pool.map(create, sorted({*OUTCOMES, *DELETED} - unborn))}
    cas = {name: clusters.ca(name) for name in made}
    groups.create("dropping-group", "extra")
    client.federations.create("fleet", host="settled", members=["canary", "follower"])

    made["creating"] = create(gate("creating"), wait=False)
    made["abandoned"] = create(gate("abandoned"), wait=False)
    clusters.resize(gate("growing"), 3, wait=False)
    doomed = ["default-worker.0", "default-worker.2"]
    clusters.resize(gate("shrinking", "delete_machine"), 1, nodes_to_remove=doomed, wait=False)
    for name in (gate("small-updating"), gate("small-undoing", "delete_machine")):
        clusters.update(name, node_count=3, set_labels={"z": "9"}, rollback=True, wait=False)
    groups.create(gate("adding-group"), "extra", node_count=2, node_labels={"disk": "ssd"}, wait=False)
    groups.update(gate("changing-group"), "default-worker", min_node_count=2, wait=False)
    groups.delete(gate("dropping-group", "delete_machine"), "extra", wait=False)
    clusters.upgrade(gate("upgrading", call=2), "ok-1.34", max_batch_size=2, wait=False)
    clusters.upgrade(gate("bad-upgrade"), "fail-1.34", rollback=True, wait=False)
    clusters.rotate_ca(gate("rotating-early"), wait=False)
    clusters.rotate_ca(gate("rotating-late", call=4), wait=False)
    clusters.rotate_credential(gate("rekeying", "rotate_credential"), wait=False)
    driver.age_machine(server, made[gate("renewing")], "default-master.0", days=300)
    driver.stop_machine(server, made[gate("healing")], "default-worker.0")
    deletes = [clusters.delete(gate("deleting", "delete_nodegroup"), wait=False).id]
    gate("canary")
    rollout = client.federations.upgrade("fleet", "ok-1.34", options={"canary": "canary"}, wait=False)

    paused = clusters.upgrade("paused", "stuck-1.34", wait=False)
    wait_for_reason(client, "paused", "the release")
    client.operations.pause(paused.id)
    driver.release(server, "stuck-1.34")
    wait_for_reason(client, "paused", "resume it")

    made["queue"] = create(gate("queue"), wait=False)
    clusters.resize("queue", 2, wait=False)
    clusters.update("queue", set_labels={"z": "9"}, wait=False)
    groups.create("queue", "extra", wait=False)
    groups.update("queue", "extra", node_labels={"disk": "ssd"}, wait=False)
    clusters.rotate_credential("queue", wait=False)
    clusters.upgrade("queue", "ok-1.34", wait=False)
    clusters.rotate_ca("queue", wait=False)
    client.federations.create("young", host="creating", members=["growing"], wait=False)

    for name in gated:
        eventually((cloud / f"reached-{name}").exists, f"{name} to hang in its step")
    deletes.append(clusters.delete("abandoned", wait=False).id)
    settled = clusters.get("settled").raw
    client.close()
    return SimpleNamespace(
        user=user, clusters=made, cas=cas, deletes=deletes, paused=paused.id, rollout=rollout.id, settled=settled
    )


def killed_midway(release, folder, **settings):
    with release.server(folder, **SETTINGS, **settings) as server:
        try:
            state = interrupt_everything(server.start(), release.fake_driver())
            server.cli("db", "backup", folder / "backup")
            if "database_url" in settings:  # A shared database is migrated by hand, beside the running replicas.
                release.upgrade(server).cli("db", "upgrade")
        finally:
            server.kill()
    shutil.copytree(server.home.driver_folder("fake"), folder / "cloud")
    return server, state


@pytest.fixture(scope="module")
def on_sqlite(release, tmp_path_factory):
    return killed_midway(release, tmp_path_factory.mktemp("sqlite"))


@pytest.fixture(scope="module")
def on_postgresql(release, tmp_path_factory, postgres):
    return killed_midway(release, tmp_path_factory.mktemp("postgresql"), database_url=postgres.new_database())


@pytest.fixture(scope="module")
def from_a_backup(release, tmp_path_factory, on_sqlite):
    old, state = on_sqlite
    server = release.upgrade(Server(tmp_path_factory.mktemp("restored"), **SETTINGS))
    server.cli("db", "restore", old.log.with_name("backup"))
    shutil.copytree(old.log.with_name("cloud"), server.home.driver_folder("fake"))
    return server, state


@pytest.fixture(
    scope="module", params=[pytest.param("on_sqlite", marks=pytest.mark.main_path), "from_a_backup", "on_postgresql"]
)
def resumed(request, release):
    server, state = request.getfixturevalue(request.param)
    with release.upgrade(server), server.start().client(state.user.token) as client:
        assert client.operations.get(state.paused).paused
        driver = release.fake_driver()
        machines_while_paused = driver.machines(server, state.clusters["paused"])
        client.operations.wait(state.rollout)
        assert driver.machines(server, state.clusters["paused"]) == machines_while_paused
        client.operations.resume(state.paused)
        eventually(lambda: all(item.finished_at for item in client.operations.list()), "every operation to end")
        yield SimpleNamespace(server=server, client=client, driver=driver, **vars(state))
    assert "Traceback" not in server.log.read_text()


@pytest.mark.parametrize("name", OUTCOMES)
def test_each_operation_ends_as_it_would_have(resumed, name):
    actions, status, machines, minor = OUTCOMES[name]
    operations = resumed.client.operations.list(name)[::-1]
    assert [(item.action, item.state) for item in operations] == [
        (action.rstrip("!"), "failed" if action.endswith("!") else "succeeded")
        for action in ["create", *actions.split()]
    ], [item.reason for item in operations]
    cluster = resumed.client.clusters.get(name)
    found = " ".join(resumed.driver.machines(resumed.server, cluster))
    assert (cluster.status, found.replace("default-master", "m").replace("default-worker", "w")) == (status, machines)
    assert {node.version for node in resumed.client.clusters.nodes(name)} == {f"v1.{minor}.3"}
    assert len(resumed.driver.credentials(resumed.server, name)) == 1


def test_what_was_asked_for_is_kept_and_what_was_rolled_back_is_not(resumed):
    client = resumed.client
    for name in ("adding-group", "queue"):
        assert client.nodegroups.get(name, "extra").node_labels == {"disk": "ssd"}
    for name in ("small-updating", "small-undoing", "bad-upgrade"):
        before, after = resumed.clusters[name], client.clusters.get(name)
        assert (after.labels, after.cluster_template_id) == (before.labels, before.cluster_template_id)


def test_keys_still_sign_and_only_a_rotation_replaces_them(resumed):
    clusters = resumed.client.clusters
    request, key = certificates.new_request("a", "b")
    for name in resumed.cas.keys() - DELETED:
        ca = clusters.ca(name)
        assert (ca.count("BEGIN"), ca == resumed.cas[name]) == (1, not name.startswith("rotating")), name
        assert certificates.is_trusted(clusters.sign(name, request), key, ca, certificates._CLOCK_SKEW)


def test_deletes_leave_nothing(resumed):
    assert {resumed.client.operations.get(item).state for item in resumed.deletes} == {"succeeded"}
    assert {cluster.name for cluster in resumed.client.clusters.list()} == OUTCOMES.keys()
    for name in DELETED:
        assert not (resumed.server.home.driver_folder("fake") / resumed.clusters[name].uuid).exists()
        assert resumed.driver.credentials(resumed.server, name) == []


def test_federations_go_on(resumed):
    members = resumed.client.operations.get(resumed.rollout).members
    assert [(item["name"], item["state"]) for item in members] == [("canary", "succeeded"), ("follower", "succeeded")]
    statuses = {item.name: item.status for item in resumed.client.federations.list()}
    assert statuses == {"fleet": "UPDATE_COMPLETE", "young": "CREATE_COMPLETE"}


def test_records_users_and_quotas_are_as_they_were(resumed):
    def without_links(record):
        return {key: record[key] for key in resumed.settled.keys() - {"links"}}

    with resumed.server.client(log_in(resumed.server.url, "ada", resumed.user.password).token) as client:
        assert without_links(client.clusters.get("settled").raw) == without_links(resumed.settled)
        assert client.quotas.get(resumed.user.project_id).hard_limit == 40
