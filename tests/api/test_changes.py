"""Changes to clusters, node groups and templates."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from moorage.api.magnum import clusters as wire
from moorage.client import ApiError, OperationFailedError
from tests.support.fake_driver import machines, release, stop_machine
from tests.support.server import eventually, wait_for_reason


def statuses(client, cluster):
    return {group.name: group.status for group in client.nodegroups.list(cluster)}


def replace(path, value):
    return [{"op": "replace", "path": path, "value": value}]


@pytest.fixture
def cluster(client):
    return client.clusters.create("c", template="plain", node_count=3)


def test_a_resize_takes_the_named_nodes_and_then_the_dead(server, client, cluster):
    stop_machine(server, cluster, "default-worker.1")
    client.clusters.resize("c", 2)
    assert machines(server, cluster) == ["default-master.0", "default-worker.0", "default-worker.2"]
    client.clusters.resize("c", 2, nodes_to_remove=[client.clusters.get("c").node_addresses[0]])
    assert machines(server, cluster) == ["default-master.0", "default-worker.2", "default-worker.3"]
    client.clusters.resize("c", 0)
    after = client.clusters.get("c")
    assert (after.status, after.node_count, after.node_addresses) == ("UPDATE_COMPLETE", 0, [])


@pytest.mark.main_path
def test_changes_to_a_busy_cluster_wait_their_turn(server, client, project):
    name = f"stuck-{project}"
    cluster = client.clusters.create(name, template="plain", wait=False)
    client.clusters.resize(name, 4, wait=False)
    client.clusters.update(name, master_count=3, set_labels={"z": "9"}, wait=False)
    with ThreadPoolExecutor(5) as pool:
        groups = list(pool.map(lambda index: client.nodegroups.create(name, f"g{index}", wait=False), range(5)))
    client.clusters.resize(name, 2, nodegroup="g0", wait=False)
    client.clusters.rotate_credential(name, wait=False)
    assert {client.clusters.get(name).status, *(group.status for group in groups)} == {"CREATE_IN_PROGRESS"}

    release(server, name)
    seen = set()
    eventually(lambda: seen.add(status := client.clusters.get(name).status) or "COMPLETE" in status, "the changes")
    assert "CREATE_COMPLETE" not in seen
    assert {operation.state for operation in client.operations.list(name)} == {"succeeded"}
    assert len(machines(server, cluster)) == 3 + 4 + 6
    assert set(statuses(client, name).values()) == {"CREATE_COMPLETE", "UPDATE_COMPLETE"}


def test_a_poll_straight_after_a_change_shows_it(server, client, cluster, project):
    blocker = f"stuck-{project}"
    client.nodegroups.create("c", "old")
    assert client.nodegroups.create("c", blocker, wait=False).status == "CREATE_IN_PROGRESS"
    assert client.clusters.get("c").status == "UPDATE_IN_PROGRESS"
    wait_for_reason(client, "c", "the release")
    assert client.nodegroups.update("c", "default-worker", max_node_count=2, wait=False).node_count == 2
    client.nodegroups.delete("c", "old", wait=False)
    assert list(statuses(client, "c").values()) == [
        "CREATE_COMPLETE",
        "UPDATE_IN_PROGRESS",
        "DELETE_IN_PROGRESS",
        "CREATE_IN_PROGRESS",
    ]
    # Deleting the group that holds the queue up cancels its create.
    client.nodegroups.delete("c", blocker)
    assert [item.state for item in client.operations.list("c")].count("cancelled") == 1
    assert client.clusters.get("c").status == "UPDATE_COMPLETE"
    assert machines(server, cluster) == ["default-master.0", "default-worker.0", "default-worker.1"]


def test_a_failed_group_keeps_the_cluster_failed_until_it_is_mended(client, cluster):
    with pytest.raises(OperationFailedError, match="told to fail"):
        client.nodegroups.create("c", "small", node_count=3)
    client.clusters.resize("c", 1)
    failed = client.clusters.get("c")
    assert (failed.status, list(failed.raw["faults"])) == ("UPDATE_FAILED", ["small"])
    assert "The node group small is CREATE_FAILED" in failed.status_reason
    client.clusters.resize("c", 2, nodegroup="small")
    assert client.clusters.get("c").status == "UPDATE_COMPLETE"


def test_a_failed_create_ends_what_was_queued_and_takes_no_more(server, client, project):
    name = f"slow-{project}"
    client.clusters.create(name, template="plain", wait=False)
    eventually(lambda: "default-master" in client.clusters.get(name).status_reason, "the slow step")
    client.clusters.update(name, name="failing", wait=False)
    release(server, name)
    with pytest.raises(OperationFailedError, match="was cancelled: The cluster could not be made"):
        client.clusters.wait("failing")
    with pytest.raises(ApiError, match="CREATE_FAILED, so it can only be deleted"):
        client.clusters.resize("failing", 2)


@pytest.mark.main_path
def test_rollback_undoes_a_failed_update(server, client):
    before = client.clusters.create("small", template="plain", node_count=2)
    with pytest.raises(OperationFailedError, match="told to fail"):
        client.clusters.update("small", node_count=4, set_labels={"z": "9"}, rollback=True)
    assert client.clusters.wait("small").action == "rollback"
    after = client.clusters.get("small")
    assert (after.status, after.node_count, after.labels) == ("ROLLBACK_COMPLETE", 2, before.labels)
    assert "told to fail" in after.status_reason
    assert machines(server, before) == ["default-master.0", "default-worker.0", "default-worker.1"]


@pytest.mark.main_path
def test_name_and_labels_change_in_place_and_no_concurrent_change_is_lost(server, client, cluster):
    before = machines(server, cluster)
    keys = [f"example.org/key~{index}" for index in range(8)]
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda key: client.clusters.update(cluster.uuid, set_labels={key: "v"}), keys))
    after = client.clusters.update("c", name="renamed", remove_labels=["a"])
    assert (after.name, after.labels) == ("renamed", {"b": "2", **dict.fromkeys(keys, "v")})
    assert after.raw["labels_skipped"] == {"a": "1"}
    assert machines(server, cluster) == before


@pytest.mark.parametrize(
    ("patch", "expected"),
    [
        (replace("/labels", "{'x': 'y', 'n': 5}"), {"x": "y", "n": "5"}),
        (replace("/labels", "{'x':'it's','y':'a,b'}"), {"x": "it's", "y": "a,b"}),
        (replace("/labels", "x=1,2,y=3"), {"x": "1,2", "y": "3"}),
        (replace("/labels", {"x": True}), {"x": "True"}),
        (replace("/labels/a", "9"), {"a": "9", "b": "2"}),
        ([{"op": "add", "path": "/labels/x.io/y", "value": ""}], {"a": "1", "b": "2", "x.io/y": ""}),
        ([{"op": "remove", "path": "/labels"}], {}),
        ([{"op": "move", "from": "/uuid", "path": "/id"}, {"op": "add", "path": "/labels", "value": {}}], {}),
    ],
)
def test_every_form_of_a_change_of_labels(http, cluster, patch, expected):
    for path in ("clusters/c", "clusters/c/nodegroups/default-worker"):
        assert http.patch(path, json=replace("/labels", {"a": "1", "b": "2"})).status_code == 202
        assert http.patch(path, json=patch).status_code == 202
        assert http.get(path).json()["labels"] == expected


@pytest.mark.parametrize(
    ("method", "path", "body", "status", "cause"),
    [
        ("PATCH", "", replace("/flavor_id", "m1.large"), 400, "'flavor_id' cannot be patched"),
        ("PATCH", "", [*replace("/name", "fine"), *replace("/master_count", "2")], 400, "must be odd"),
        ("PATCH", "", replace("/labels", "{'a'"), 400, "labels cannot be read"),
        ("PATCH", "", replace("/labels/min_node_count", "few"), 400, "must be a whole number"),
        ("PATCH", "", replace("/name/first", "x"), 400, "has no parts"),
        ("PATCH", "", {"name": "x"}, 400, "must be a JSON patch"),
        ("POST", "/actions/resize", {"node_count": 2, "nodes_to_remove": ["ghost"]}, 400, "has no node 'ghost'"),
        ("POST", "/actions/resize", {"node_count": 0, "nodegroup": "default-master"}, 400, "must be odd"),
        ("POST", "/nodegroups", {"name": "g", "node_labels": {"a b": "c"}}, 409, "node label key 'a b'"),
        ("POST", "/nodegroups", {"name": "g", "node_labels": {"a": "b c"}}, 409, "has the value 'b c'"),
        ("POST", "/nodegroups", {"name": "g", "node_taints": 2 * [{"key": "k", "effect": "NoExecute"}]}, 409, "twice"),
        ("POST", "/nodegroups", {"name": "a/b"}, 400, "could not be looked up"),
        ("PATCH", "/nodegroups/default-master", replace("/node_labels", "a=b"), 409, "Masters take no"),
        ("PATCH", "/nodegroups/default-master", replace("/min_node_count", 2), 400, "must be odd"),
        ("PATCH", "/nodegroups/default-worker", replace("/node_count", 2), 400, "resize the group instead"),
    ],
)
def test_a_refused_change_names_its_cause_and_changes_nothing(http, cluster, method, path, body, status, cause):
    def everything():
        return [http.get(f"clusters/{cluster.uuid}{part}").json() for part in ("", "/nodegroups", "/operations")]

    before = everything()
    reply = http.request(method, f"clusters/c{path}", json=body)
    assert (reply.status_code, cause in reply.json()["errors"][0]["title"]) == (status, True), reply.text
    assert everything() == before


def test_a_groups_labels_come_from_its_cluster(client, cluster):
    def labels(name, **fields):
        return client.nodegroups.create("c", name, node_count=0, wait=False, **fields).raw["labels"]

    assert labels("none") == {"a": "1", "b": "2"}
    assert labels("empty", labels={}) == {}
    assert labels("merged", labels={"a": "9"}, merge_labels=True) == {"a": "9", "b": "2"}


def test_a_report_of_health_leaves_the_status_alone(http, client, cluster):
    http.patch("clusters/c", json=[*replace("/health_status", "UNHEALTHY"), *replace("/health_status_reason", "a=b")])
    after = client.clusters.get("c").raw
    assert (after["status"], after["health_status"]) == ("CREATE_COMPLETE", "UNHEALTHY")
    assert after["health_status_reason"] == {"a": "b"}


def test_a_team_mate_takes_over_from_a_creator_who_has_left(server, project, cluster):
    with server.client() as admin:
        mate = admin.users.add(f"mate-{project}", project=project)
        admin.users.delete(f"member-{project}")
    with server.client(mate.token) as client:
        client.clusters.rotate_credential("c")
        assert client.clusters.get("c").raw["user_id"] == mate.id
        assert "client-key-data" in client.clusters.kubeconfig("c")
    assert (server.home.driver_folder("fake") / f"credential-{cluster.uuid}").read_text() == mate.id
    with server.client() as admin:
        assert admin.audit()[0].raw["user_id"] == mate.id


def test_a_template_in_use_takes_only_a_new_name_and_tags(client, cluster):
    assert client.templates.update("plain", name="renamed", tags="a,b").raw["tags"] == "a,b"
    with pytest.raises(ApiError, match="in use, so its flavor_id cannot be changed"):
        client.templates.update("renamed", flavor_id="m1.large")
    client.clusters.delete("c")
    with pytest.raises(ApiError, match="no flavor 'm9'"):
        client.templates.update("renamed", flavor_id="m9")
    changed = client.templates.update("renamed", flavor_id="m1.large", tags=None, docker_volume_size="5")
    assert (changed.flavor_id, changed.raw["tags"], changed.raw["docker_volume_size"]) == ("m1.large", None, 5)


def test_a_projects_own_template_comes_before_a_public_namesake(client):
    own = client.templates.create("k8s-1.34", image_id="ubuntu")
    assert client.templates.get("k8s-1.34") == own


def test_hiding_a_template_hides_no_cluster(server, client, project):
    with server.client() as admin:
        shared = admin.templates.create(project, image_id="ubuntu", public=True)
        client.clusters.create("c", template=shared.uuid)
        admin.templates.update(shared.uuid, hidden=True)
    client.clusters.resize("c", 2)
    assert [cluster.node_count for cluster in client.clusters.list()] == [2]


@pytest.mark.main_path
def test_a_quota_holds_under_concurrent_creates(server, client, project):
    def create(index):
        try:
            return client.clusters.create(f"c{index}", template="plain", wait=False).name[0]
        except ApiError as error:
            return error.status

    assert client.quotas.get(project).hard_limit == 20
    with server.client() as admin, ThreadPoolExecutor(12) as pool:
        admin.quotas.set(project, 3)
        results = list(pool.map(create, range(12)))
        assert (results.count("c"), results.count(403)) == (3, 9)
        assert client.stats().raw == admin.stats(project).raw == {"clusters": 3, "nodes": 6}


def test_cluster_records_match_their_schemas(http, cluster):
    models = {route.endpoint: route.response_model for route in wire.router.routes}
    for path, model in (
        ("clusters", models[wire.list_clusters]),
        ("clusters/detail", models[wire.list_clusters_whole]),
        ("clusters/c", models[wire.show_cluster]),
    ):
        body = http.get(path).json()
        assert model.model_validate(body).model_dump(mode="json", exclude_unset=True) == body


def test_the_ansible_endpoint_keeps_its_prefix_and_refuses_a_namesake(http, cluster):
    page = http.get("ansible/v1/clusters?limit=1").json()
    assert (page["clusters"][0]["status"], page["clusters"][0]["cluster_template_id"]) == ("active", "plain")
    assert http.get(page["next"]).json() == {"clusters": []}
    assert "/ansible/v1/clusters?" in page["next"]
    assert http.post("ansible/v1/clusters", json={"name": "c", "cluster_template_id": "plain"}).status_code == 409


def test_asking_again_replaces_the_machine_that_failed(server, client):
    cluster = client.clusters.create("c", template="plain")
    for number in (0, 1):
        with pytest.raises(OperationFailedError, match=f"failing.{number}: it was told to fail"):
            client.clusters.resize("c", 1, nodegroup="failing") if number else client.nodegroups.create("c", "failing")
    assert "failing.1" in machines(server, cluster)
