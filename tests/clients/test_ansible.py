"""The modules of openstack.cloud, and those of our own collection."""

import json

import pytest

from tests.support import tools
from tests.support.kubectl import Kubectl
from tests.support.server import REPOSITORY

COE_CLUSTER_RESULTS = """
id uuid name status status_reason api_address cluster_template_id coe_version create_timeout discovery_url
fixed_network fixed_subnet flavor_id master_flavor_id keypair labels is_floating_ip_enabled is_master_lb_enabled
master_count node_count master_addresses node_addresses stack_id created_at updated_at
"""


@pytest.fixture
def play(cloud, tmp_path):
    """Runs the tasks, going on after any that fails, and returns the result of each."""
    programs = tools.environment("ansible")
    env = cloud | {"ANSIBLE_STDOUT_CALLBACK": "ansible.posix.json", "ANSIBLE_PIPELINING": "true"}
    tools.run(programs / "ansible-galaxy", "collection", "install", "--offline", REPOSITORY / "collection", env=env)

    def run(*tasks):
        steps = [{**task, "ignore_errors": True, "diff": True} for task in tasks]
        (tmp_path / "play.yaml").write_text(json.dumps([{"hosts": "localhost", "gather_facts": False, "tasks": steps}]))
        report = json.loads(tools.run(programs / "ansible-playbook", tmp_path / "play.yaml", env=env).stdout)
        return [task["hosts"]["localhost"] for task in report["plays"][0]["tasks"]]

    return run


def outcomes(results):
    return [result["msg"] if result.get("failed") else "changed" if result["changed"] else "ok" for result in results]


def test_the_modules_of_openstack_cloud(client, play):
    def task(module, **options):
        return {f"openstack.cloud.{module}": {"cloud": "moorage-ansible", **options}}

    template = {"name": "theirs", "coe": "kubernetes", "image_id": "k8s-1.34", "external_network_id": "public"}
    cluster = {"name": "theirs", "cluster_template_id": "theirs", "floating_ip_enabled": True, "labels": "a:1"}
    client.templates.create("stand-in", image_id="ubuntu")
    results = play(
        *2 * [task("coe_cluster_template", **template)],
        *2 * [task("coe_cluster", **cluster)],
        task("coe_cluster", name="failing", cluster_template_id="stand-in"),
    )
    *fine, failure = outcomes(results)
    assert fine == ["changed", "ok", "changed", "ok"]
    assert "failure state error" in failure
    assert (results[2]["cluster"]["status"], results[2]["cluster"]["status_reason"]) == (
        "active",
        "The cluster is ready",
    )
    assert client.clusters.get("theirs").status == "CREATE_COMPLETE"

    absent = [task("coe_cluster", name=name, state="absent") for name in ("failing", "theirs", "theirs")]
    results = play(*absent, task("coe_cluster_template", name="theirs", state="absent"))
    assert outcomes(results) == ["changed", "changed", "ok", "changed"]
    assert client.clusters.list() == []


def ours(module, check_mode=False, **options):
    return {f"moorage.cloud.{module}": {"cloud": "moorage", **options}, "check_mode": check_mode}


def thrice(module, **options):
    """In check mode, for real, and once more."""
    return [ours(module, check_mode, **options) for check_mode in (True, False, False)]


def test_our_collection(server, client, play):
    template = {"name": "ours", "coe": "kubernetes", "image_id": "k8s-1.34"}
    cluster = {"name": "ours", "cluster_template_id": "ours"}
    group = {"cluster": "ours", "name": "edge"}
    taints = [{"key": "edge", "value": 1, "effect": "NoSchedule"}]
    results = play(
        *thrice("cluster_template", **template, labels={"a": 1}),
        *thrice("cluster_template", **template, flavor_id="m1.small", master_lb_enabled=True),
        *thrice("cluster", **cluster, node_count=0, labels="b:2", merge_labels=True),
        *thrice("nodegroup", **group, node_labels={"tier": "edge"}, node_taints=taints),
        *thrice("cluster", **cluster, node_count=1, labels={"c": True}),
        *thrice("nodegroup", **group, node_count=2, max_node_count=2, node_labels={"tier": "rim"}),
    )
    assert outcomes(results) == 6 * ["changed", "changed", "ok"]
    made = results[7]["cluster"]
    assert (made["status"], made["labels"]) == ("CREATE_COMPLETE", {"a": "1", "b": "2"})
    assert set(COE_CLUSTER_RESULTS.split()) <= made.keys()
    assert results[12]["diff"] == {
        "before": {"node_count": 0, "labels": {"a": "1", "b": "2"}},
        "after": {"node_count": 1, "labels": {"c": "True"}},
    }
    kubectl = Kubectl(server, "ours")
    assert len(kubectl.ready_nodes()) == 4
    assert len(kubectl.get("nodes", "-l", "tier=rim")["items"]) == 2

    client.templates.create("pretend", image_id="ubuntu")
    operations = client.operations.list("ours")
    failures = {
        "flavor_id of ours is 'm1.small', and cannot be changed": ours(
            "cluster", **cluster, flavor_id="m1.large", node_count=5
        ),
        "is never downgraded": ours("cluster", name="ours", cluster_template_id="k8s-1.33", node_count=5),
        "no cluster template 'nothing'": ours("cluster", name="new", cluster_template_id="nothing"),
        "k:v,k:v": ours("cluster", **cluster, labels="a=1"),
        "outside the min_node_count and max_node_count": ours("nodegroup", **group, node_count=9, labels={}),
        "CREATE_FAILED: default-master.0: it was told": ours("cluster", name="failing", cluster_template_id="pretend"),
        "failing is CREATE_FAILED": ours("cluster", name="failing", cluster_template_id="pretend"),
        "Waiting for the release": ours("cluster", name="stuck", cluster_template_id="pretend", timeout=8),
    }
    for cause, outcome in zip(failures, outcomes(play(*failures.values())), strict=True):
        assert cause in outcome
    assert client.operations.list("ours") == operations

    results = play(
        *thrice("nodegroup", **group, state="absent"),
        *thrice("cluster", name="ours", state="absent"),
        *thrice("cluster_template", name="ours", state="absent"),
    )
    assert outcomes(results) == 3 * ["changed", "changed", "ok"]


@pytest.mark.usefixtures("play")
def test_each_modules_page_can_be_read(cloud):
    names = [f"moorage.cloud.{name}" for name in ("cluster", "cluster_template", "nodegroup")]
    pages = json.loads(tools.run(tools.environment("ansible") / "ansible-doc", "--json", *names, env=cloud).stdout)
    assert all({"cloud", "name", "labels"} <= pages[name]["doc"]["options"].keys() for name in names)
