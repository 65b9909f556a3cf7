"""Templates, node groups, schedules, interrupted upgrades and federations, on the stand-in driver."""

from datetime import UTC, datetime, timedelta
from types import SimpleNamespace

from playwright.sync_api import expect

from moorage.model.cluster import Node
from moorage.web import nodes
from tests.support import fake_driver
from tests.support.server import REPOSITORY
from tests.web.visitor import choose, errors, expect_status, field, follow, submit

ADDONS = (REPOSITORY / "examples/shop/manifest.yaml").read_text()


def test_a_template_is_created_copied_used_and_deleted(client, page):
    follow(page, "Templates")
    follow(page, "Create a template")
    page.get_by_text("Machines, networks and proxies").click()
    wrong = {"Name": "a/b", "Workers' flavor": "huge", "Network driver": "string", "DNS servers": "x", "API port": 1}
    submit(page, "Create the template", {"Image": "ok-1.33", **wrong})
    assert errors(page).keys() == {"name", "flavor_id", "network_driver", "dns_nameserver", "apiserver_port"}
    assert errors(page)["network_driver"] == "There is no network driver 'string'"
    labels = 'a=1,b=2\nc="3,d=4"'
    submit(page, "Create the template", dict.fromkeys(wrong, "") | {"Name": "base", "Tags": "t", "Labels": labels})
    expect(page.locator("#details")).to_contain_text("v1.33.3")

    client.templates.set_addons("base", ADDONS)
    follow(page, "Copy")
    submit(page, "Create the template", {"Image": "ok-1.34"})
    copy = client.templates.get("base-copy")
    assert (copy.image_id, copy.raw["tags"], copy.raw["labels"]) == ("ok-1.34", "t", {"a": "1", "b": "2", "c": "3,d=4"})
    expect(page.locator("#addons li")).to_have_text(["shop/shop-stock", "shop/shop-front"])
    follow(page, "Delete")
    submit(page, "Delete the template")
    expect(page.get_by_role("link", name="base-copy")).to_have_count(0)

    follow(page, "Use plain")
    submit(page, "Create the cluster", {"Name": "c"})
    follow(page, "plain")
    expect(page.locator("#clusters a")).to_have_text(["c"])
    follow(page, "Delete")
    submit(page, "Delete the template")
    expect(page.get_by_role("alert")).to_contain_text("first delete its clusters: c")


def test_templates_are_paged_both_ways(client, page):
    for number in range(52):
        client.templates.create(f"a{number:02}", image_id="ubuntu")
    follow(page, "Templates")
    for link, first in (("Next", "a25"), ("Next", "a50"), ("Previous", "a25"), ("Previous", "a00")):
        follow(page, link)
        expect(page.locator("td.name a").first).to_have_text(first)
    expect(page.locator("#pager a")).to_have_text(["Next"])
    page.goto("/ui/templates?after=gone")
    expect(page.locator("td.name a").first).to_have_text("a00")


def test_a_node_group_is_added_changed_and_deleted(client, page):
    client.clusters.create("c", template="plain", labels={"a": "1"})
    page.goto("/ui/clusters/c")
    follow(page, "Add a node group")
    wrong = {"Name": "default-worker", "Flavor": "huge", "Taints": "a:Never", "Node labels": "-=1", "Minimum size": 2}
    submit(page, "Add the node group", wrong | {"Nodes": 2, "Maximum size": 1})
    assert errors(page).keys() == {"name", "flavor", "node_taints", "node_labels", "max_node_count"}
    assert errors(page)["max_node_count"] == "The minimum size 2 is above the maximum size 1"
    good = {"Name": "gpu", "Flavor": "m1.large", "Taints": "gpu=yes:NoSchedule", "Node labels": "kind=gpu"}
    submit(page, "Add the node group", good | {"Maximum size": 4})
    expect(page.locator(".node.ready")).to_have_count(4)

    follow(page, "Change gpu")
    expect(field(page, "Taints")).to_have_value("gpu=yes:NoSchedule")
    submit(page, "Save", {"Minimum size": 3, "Node labels": ""})
    expect(page.locator(".node.ready")).to_have_count(5)
    group = client.nodegroups.get("c", "gpu")
    assert (group.raw["labels"], group.node_labels, len(group.node_taints)) == ({"a": "1"}, {}, 1)

    expect(page.get_by_role("link", name="Delete default-worker")).to_have_count(0)
    follow(page, "Delete gpu")
    submit(page, "Delete the node group")
    assert "nothing was deleted" in errors(page)["name"]
    submit(page, "Delete the node group", {"Type the group's name to confirm": "gpu"})
    expect(page.locator(".group")).to_have_count(2)


def test_a_cluster_is_stopped_and_started(client, page):
    client.clusters.create("c", template="plain")
    page.goto("/ui/clusters/c")
    follow(page, "Stop")
    submit(page, "Stop the cluster")
    expect_status(page, "Stopped")
    expect(page.locator("main .button:visible, main button:visible")).to_have_text(
        ["Download kubeconfig", "Schedule", "Start", "Delete"]
    )
    expect(page.locator(".node")).to_have_count(0)
    page.goto("/ui")
    expect(page.locator("#clusters .badge")).to_have_text("Stopped")
    follow(page, "c")
    submit(page, "Start")
    expect_status(page, "Ready")
    expect(page.locator(".node.ready")).to_have_count(2)


def closed_window():
    """One that opens the day after tomorrow."""
    return f"{datetime.now(UTC) + timedelta(days=2):%a} 02:00-03:00"


def test_an_upgrade_is_left_to_the_maintenance_window(client, page):
    client.templates.create("next", image_id="ok-1.34", master_lb_enabled=True)
    client.clusters.create("c", template="plain")
    page.goto("/ui/clusters/c/upgrade")
    follow(page, "maintenance window")
    submit(page, "Save", {"Time zone": "Mars", "Maintenance window": "soon", "Stop the cluster": "0 0"})
    assert errors(page).keys() == {"time_zone", "maintenance_window", "stop_cron"}
    assert "The maintenance window 'soon'" in errors(page)["maintenance_window"]
    submit(page, "Save", {"Time zone": "UTC", "Maintenance window": closed_window(), "Stop the cluster": "0 0 1 1 *"})
    expect(page.locator("#due")).to_contain_text("Stop")

    page.goto("/ui/clusters/c/upgrade")
    submit(page, "Check and plan")
    for box in ("Go back by itself if it fails", "Leave it to the maintenance window"):
        page.get_by_label(box).check()
        submit(page, "Start the upgrade")
        expect(page.locator("#plan")).to_contain_text("nothing was started")
    submit(page, "Schedule the upgrade")
    follow(page, "Maintenance")
    expect(page.locator("#due")).to_contain_text("Upgrade To next")
    assert [item.action for item in client.operations.list("c")] == ["create"]
    submit(page, "Take it back")
    assert "upgrade" not in [item.action for item in client.schedules.due("c")]


def test_a_cancelled_upgrade_is_named_and_retried_from_where_it_stopped(server, client, page):
    client.templates.create("next", image_id="stuckhalfway-1.34", master_lb_enabled=True)
    client.clusters.create("c", template="plain", node_count=2)
    upgrade = client.clusters.upgrade("c", "next", wait=False)
    page.goto("/ui/clusters/c")
    expect(page.locator(".node.joining")).to_have_count(1)
    client.operations.cancel(upgrade.id)
    expect(page.locator("#failure")).to_contain_text("The upgrade to next was cancelled. 0 of 3 nodes are replaced")
    expect(page.locator(".group").first).to_contain_text("1 node wanted, 2 now")
    expect(page.locator("#details")).to_contain_text("4 nodes now")
    expect(page.locator(".node.old")).to_have_count(3)
    expect(page.get_by_role("link", name="Go back to plain")).to_be_visible()

    fake_driver.release(server, "stuckhalfway-1.34")
    follow(page, "Retry the upgrade")
    submit(page, "Check and plan")
    workers = [f"default-worker: add 1 of stuckhalfway-1.34 (v1.34.3), then remove default-worker.{n}" for n in (0, 1)]
    expect(page.locator(".outline li")).to_have_text(["default-master: remove default-master.0", *workers])
    submit(page, "Start the upgrade")
    expect_status(page, "Ready")
    expect(page.locator("#failure")).to_have_count(0)


def test_a_retrys_plan_leaves_out_the_groups_that_are_done(client, page):
    client.templates.create("next", image_id="noworkers-1.34", master_lb_enabled=True)
    client.clusters.create("c", template="plain")
    client.clusters.upgrade("c", "next", wait=False)
    page.goto("/ui/clusters/c")
    expect(page.locator("#failure")).to_contain_text("The upgrade to next failed. 1 of 2 nodes are replaced")
    expect(page.locator("#start")).to_have_count(0)
    follow(page, "Retry the upgrade")
    submit(page, "Check and plan")
    expect(page.locator(".outline")).to_contain_text("default-worker")
    expect(page.locator(".outline")).not_to_contain_text("default-master")


def test_a_node_that_still_drains_is_not_counted_as_replaced(monkeypatch):
    members = (Node("old", "draining", "v1.34.3", None), Node("new", "ready", "v1.34.3", None))
    group = SimpleNamespace(uuid="g", shape="s", node_count=1, wanted_version="v1.34.3", nodes=members)
    move = SimpleNamespace(group="g", fields={"shape": "s"})
    monkeypatch.setattr(nodes.operations, "upgrade_moves", lambda _: [move])
    assert nodes.progress([group], move) == (0, 1)
    group.nodes = members[1:]
    assert nodes.progress([group], move) == (1, 1)


def test_a_federation_is_made_upgraded_in_waves_and_deleted(server, client, page):
    client.templates.create("next", image_id="stuckwave-1.34", master_lb_enabled=True)
    for name in ("host", "east", "west"):
        client.clusters.create(name, template="plain", node_count=0)
    client.schedules.update("east", maintenance_window=closed_window())
    follow(page, "Federations")
    follow(page, "Create a federation")
    submit(page, "Create the federation")
    assert errors(page).keys() == {"name", "host"}
    field(page, "Host cluster").select_option(label="host")
    field(page, "east").check()
    submit(page, "Create the federation", {"Name": "fleet"})
    expect_status(page, "Ready")
    follow(page, "Change members")
    field(page, "west").check()
    submit(page, "Save")
    expect(page.locator("#members td.name a")).to_have_text(["east", "west"])
    expect_status(page, "Ready")

    follow(page, "Upgrade")
    choose(page, "New template", "next")
    field(page, "Canary").select_option(label="west")
    submit(page, "Check and plan")
    expect(page.locator("#plan h3")).to_have_text(["west wave 1", "east wave 2"])
    field(page, "Each member waits for its maintenance window").check()
    submit(page, "Start the upgrade")
    expect(page.locator("#plan")).to_contain_text("nothing was started")
    submit(page, "Start the upgrade")
    turns = page.locator(".turn .badge")
    expect(turns).to_have_text(["Pending", "Running"])
    submit(page, "Pause")
    submit(page, "Resume")
    fake_driver.release(server, "stuckwave-1.34")
    expect(turns).to_have_text(["Pending", "Succeeded"])
    expect(page.locator(".running .reason")).to_contain_text("window")
    page.get_by_role("button", name="Cancel…").click()
    submit(page, "Cancel the operation")
    expect(page.locator("#timeline summary").first).to_contain_text("Accepted an upgrade to next")
    client.schedules.update("east", maintenance_window=None)
    submit(page, "Resume the rollout")
    expect(turns).to_have_text(["Succeeded", "Succeeded"])
    assert client.clusters.get("east").coe_version == "v1.34.3"

    follow(page, "Change members")
    field(page, "west").check()
    submit(page, "Save")
    expect(page.locator("#members td.name a")).to_have_text(["east"])
    follow(page, "Delete")
    submit(page, "Delete the federation", {"Type the federation's name to confirm": "fleet"})
    expect(page.get_by_role("heading", name="No federations yet")).to_be_visible()
