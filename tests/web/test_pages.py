"""What the pages show and do, on the stand-in driver."""

import re
import sqlite3
from contextlib import closing

import pytest
from playwright.sync_api import expect

from moorage.client import OperationFailedError
from tests.support import fake_driver
from tests.support.server import Server
from tests.web.visitor import choose, errors, expect_status, expect_to_fit, field, follow, submit

MARKUP = """<img src=x onerror="alert(1)"></textarea><script>alert(2)</script>"""


def test_search_filters_and_paging(server, client, project, page):
    with server.client() as admin:
        admin.quotas.set(project, 30)
    for number in range(26):
        client.clusters.create(f"web_{number:02}", template="plain", node_count=0, wait=False)
    with pytest.raises(OperationFailedError):
        client.clusters.create("failing", template="plain")
    page.goto("/ui")
    names = page.locator("#clusters tbody a")
    expect(page.locator("#pager")).to_contain_text("27 clusters · page 1 of 2")
    expect(page.locator("#more")).to_contain_text("27 of 30")
    follow(page, "Next")
    expect(names).to_have_text(["web_01", "web_00"])

    page.keyboard.press("/")
    page.keyboard.type("PLAIN b_2")
    expect(names).to_have_text([f"web_2{digit}" for digit in range(5, -1, -1)])
    page.keyboard.type("5")  # The list has changed under the box, which still has the focus.
    expect(names).to_have_text(["web_25"])
    page.keyboard.type(" %")
    expect(page.get_by_role("heading", name="No cluster matches")).to_be_visible()
    follow(page, "show every cluster")
    follow(page, "Need attention")
    expect(names).to_have_text(["failing"])
    expect(page.locator("#clusters tbody")).to_contain_text("Create failed")
    for query in ("page=99", "page=-1", "page=²", "q=%01%ff", "show=x"):
        assert page.goto(f"/ui?{query}").status == 200


def test_errors_appear_beside_their_fields_and_keep_what_was_typed(client, page):
    client.clusters.create("taken", template="plain")
    follow(page, "Create a cluster")
    typed = {"Name": "9 lives", "Masters": "0", "Workers": "1", "Labels": f"\na=1\n{MARKUP.replace('=', ' ')}"}
    submit(page, "Create the cluster", typed)
    assert errors(page).keys() == {"name", "template", "master_count", "labels"}
    assert "Line 3" in errors(page)["labels"]
    assert {label: field(page, label).input_value() for label in typed} == typed
    expect(field(page, "Name")).to_be_focused()

    choose(page, "Template", "plain")
    good = {"Name": "fine", "Masters": 1, "Workers": 1, "Labels": "", "Workers' flavor": ""}
    for label, value, name, words in (
        ("Name", "taken", "name", "already a cluster"),
        ("Masters", 2, "master_count", "must be odd"),
        ("Workers", 99, "node_count", "room for 50"),
        ("Workers' flavor", MARKUP, "flavor", MARKUP),
        ("Labels", "min_node_count=few", "labels", "whole number"),
    ):
        submit(page, "Create the cluster", good | {label: value})
        assert list(errors(page)) == [name]
        assert words in errors(page)[name]
        assert field(page, label).input_value() == str(value)
    wrong = {"Name": "taken", "Masters": 2, "Workers": 99, "Workers' flavor": "huge", "Labels": "min_node_count=few"}
    submit(page, "Create the cluster", wrong)
    assert errors(page).keys() == {"name", "master_count", "node_count", "flavor", "labels"}
    assert len(client.clusters.list()) == 1

    submit(page, "Create the cluster", good | {"Labels": "a=1,b=2"})
    assert client.clusters.get("fine").labels == {"a": "1", "b": "2"}
    page.go_back()  # To the answer to a form, which a browser would ask to send again.
    expect(field(page, "Name")).to_have_value("fine")
    submit(page, "Create the cluster")
    assert errors(page) == {"name": "There is already a cluster fine, made from the template plain"}
    with page.expect_request(page.url) as reloaded:
        page.reload()
    assert reloaded.value.method == "GET"


def test_resize_and_delete(client, page):
    client.clusters.create("c", template="plain", node_count=3)
    page.goto("/ui/clusters/c")
    follow(page, "Resize default-master")
    submit(page, "Resize", {"Nodes": 2})
    assert "must be odd" in errors(page)["node_count"]
    follow(page, "Cancel")
    follow(page, "Resize default-worker")
    page.get_by_label("default-worker.1").check()
    submit(page, "Resize", {"Nodes": 2})
    expect(page.locator(".node b")).to_have_text(["default-master.0", "default-worker.0", "default-worker.2"])

    page.goto("/ui/clusters/c/delete?name=c")
    submit(page, "Delete the cluster")
    assert "nothing was deleted" in errors(page)["name"]
    assert not client.clusters.get("c").status.startswith("DELETE")
    submit(page, "Delete the cluster", {"Type the cluster's name to confirm": "c"})
    expect_status(page, "Deleted")
    expect(page.locator("#timeline summary b")).to_have_text(["Delete", "Resize", "Create"])
    assert re.search(r"Accepted the delete\s+\d[\d.]* s", page.locator(".steps").first.inner_text())


@pytest.mark.main_path
def test_an_upgrade_is_planned_watched_paused_and_resumed(server, client, page):
    client.templates.create("next", image_id="stuck-1.34", master_lb_enabled=True)
    client.templates.create("far", image_id="ok-1.35", master_lb_enabled=True)
    client.clusters.create("c", template="plain", node_count=2)
    page.goto("/ui/clusters/c/upgrade")
    expect(page.get_by_role("button", name="Start the upgrade")).to_have_count(0)
    choose(page, "New template", "far")
    submit(page, "Check and plan")
    assert "go to 1.34, then 1.35" in errors(page)["template"]
    choose(page, "New template", "next")
    submit(page, "Check and plan")
    expect(page.locator(".outline li")).to_have_count(3)
    submit(page, "Start the upgrade", {"Workers at a time": 2})
    expect(page.locator("#plan")).to_contain_text("nothing was started")
    expect(page.locator(".outline li")).to_have_count(2)
    assert len(client.operations.list("c")) == 1

    submit(page, "Start the upgrade")
    expect(page.locator(".node em")).to_have_text(["Old", "Joining", "Old", "Old"])
    expect(page.locator(".running .reason")).to_contain_text("Waiting for")
    expect(page.locator(".gauge")).to_have_text("0 of 3 nodes are replaced")
    submit(page, "Pause")
    expect(page.locator(".running .badge")).to_have_text("Paused")
    page.locator(".running summary").click()
    page.get_by_role("button", name="Resume").focus()
    fake_driver.release(server, "stuck-1.34")
    expect(page.locator(".node.new")).to_have_count(1)
    expect(page.locator(".running .steps")).to_contain_text("Waiting for someone to resume it")
    expect(page.locator(".running .steps")).to_be_visible()
    with page.expect_navigation():
        page.keyboard.press("Enter")  # The page has changed around the button, which still has the focus.
    expect_status(page, "Ready")
    expect(page.locator(".node em")).to_have_text(["Ready"] * 3)
    expect(page.locator("#details")).to_contain_text("v1.34.3")


def test_obstacles_need_force_and_a_cancel_needs_confirming(server, client, page):
    client.templates.create("next", image_id="stuckagain-1.34", master_lb_enabled=True)
    cluster = client.clusters.create("c", template="plain")
    fake_driver.stop_machine(server, cluster, "default-worker.0")
    page.goto("/ui/clusters/c/upgrade")
    submit(page, "Check and plan")
    expect(page.locator("#plan .bad")).to_contain_text("default-worker.0 is not healthy")
    submit(page, "Start the upgrade")
    assert "No node was touched" in errors(page)["force"]
    page.get_by_label("Go on despite the obstacles").check()
    submit(page, "Start the upgrade")
    expect(page.locator(".running .reason")).to_contain_text("the release")
    page.get_by_role("button", name="Cancel…").click()
    with page.expect_response(page.url):  # The question outlasts a refresh.
        pass
    submit(page, "Cancel the operation")
    expect(page.locator("#timeline summary b").first).to_have_text("Upgrade cancelled")


def test_a_large_group_and_a_long_history(server, client, page):
    client.clusters.create("c", template="plain", node_count=40)
    for number in range(8):
        client.clusters.update("c", set_labels={"round": str(number)})
    page.goto("/ui/clusters/c")
    expect(page.locator(".many .node")).to_have_count(40)
    expect(page.locator(".group .legend")).to_have_text("40 ready")
    expect(page.locator("#timeline summary b")).to_have_text(["Update"] * 8)
    create = next(item for item in client.operations.list("c") if item.action == "create")
    with closing(sqlite3.connect(server.home.database, timeout=60)) as database, database:
        copy = "SELECT operation_id, time, 'More' FROM operation_events WHERE operation_id = ? LIMIT 1"
        database.executemany(f"INSERT INTO operation_events (operation_id, time, message) {copy}", [[create.id]] * 250)
    follow(page, "Older")
    expect(page.locator("#timeline summary")).to_contain_text("Accepted a new cluster")
    expect(page.locator(".steps li")).to_have_count(201)
    expect(page.locator(".steps li").first).to_contain_text(f"earlier steps: moorage operation show {create.id}")


def test_a_manifests_faults_are_shown_with_their_lines(client, page):
    client.clusters.create("c", template="plain")
    page.goto("/ui/clusters/c/manifest")
    submit(page, "Plan")
    assert "Paste a manifest" in errors(page)["documents"]
    submit(page, "Plan", {"Armada documents": "a: 1\nb: ]"})
    assert "manifest:2" in errors(page)["documents"]
    assert field(page, "Armada documents").input_value() == "a: 1\nb: ]"


def test_what_users_wrote_stays_text(server, member, client, page):
    template = client.templates.create(MARKUP.replace("/", ""), image_id="ok-1.33")
    client.clusters.create("c", template=template.uuid, labels={MARKUP: MARKUP})
    page.goto("/ui/clusters/c")
    expect(page.locator("#labels span")).to_have_text([MARKUP, MARKUP])
    # This one reaches the page through the script.
    report = {"/health_status": "UNHEALTHY", "/health_status_reason": {"api": MARKUP}}
    with server.http(member.token) as http:
        patch = [{"op": "replace", "path": path, "value": value} for path, value in report.items()]
        http.patch("/v1/clusters/c", json=patch).raise_for_status()
    page.evaluate("document.dispatchEvent(new Event('visibilitychange'))")
    expect(page.locator("#health")).to_contain_text(MARKUP)
    assert page.locator("main img, main script").count() == 0
    for path in (
        "",
        "/templates",
        f"/templates/{template.uuid}",
        f"/new-template?copy={template.uuid}",
        "/create",
        "/clusters/c/upgrade",
        f"/clusters/{MARKUP.partition('</')[0]}",
    ):
        page.goto(f"/ui{path}")
        assert "<img src=x" in page.locator("main").text_content()
        assert page.locator("main img, main script").count() == 0


@pytest.mark.parametrize(("scheme", "is_dark"), [("light", False), ("dark", True)])
def test_every_page_fits_a_narrow_window_and_names_its_controls(visit, server, member, client, scheme, is_dark):
    long = "long" * 50
    template = client.templates.create(long, image_id="ok-1.33", labels={"k" * 200: "v" * 500}, tags=long).uuid
    uuid = client.clusters.create(long, template=template).uuid
    client.nodegroups.create(uuid, long, max_node_count=3)
    client.schedules.update(uuid, stop_cron="0 0 1 1 *", maintenance_window="Sat 02:00-06:00")
    client.federations.create(long, host=uuid, members=[uuid])
    with pytest.raises(OperationFailedError):
        client.federations.upgrade(long, client.templates.create(f"x{long}", image_id="fail-1.34").uuid)
    window = visit(server, color_scheme=scheme, viewport={"width": 340, "height": 700})
    page = window.sign_in(member.name, member.password)
    groups = ("/groups/new", f"/groups/{long}", f"/groups/{long}/delete")
    for path in (
        *("", "/templates", "/federations", "/maintenance", "/quotas", "/create", "/new-federation"),
        *(f"/templates/{template}", f"/templates/{template}/delete", f"/new-template?copy={template}"),
        *(
            f"/clusters/{uuid}{end}"
            for end in ("", "/resize", "/upgrade", "/manifest", "/delete", "/stop", "/schedule", *groups)
        ),
        *(f"/federations/{long}{end}" for end in ("", "/members", "/upgrade", "/manifest", "/delete")),
    ):
        assert page.goto(f"/ui{path}").status == 200
        expect_to_fit(page)
    red = int(re.findall(r"\d+", page.evaluate("getComputedStyle(document.body).backgroundColor"))[0])
    assert (red < 128) == is_dark


def test_a_cluster_is_made_by_keyboard_alone(client, page):
    page.get_by_role("link", name="Skip to the content").focus()
    page.keyboard.press("Enter")
    page.keyboard.press("Tab")
    with page.expect_navigation():
        page.keyboard.press("Enter")
    expect(field(page, "Name")).to_be_focused()
    page.keyboard.type("keys")
    for key in ("Tab", "p", "Tab", "Tab", "ArrowUp"):
        page.keyboard.press(key)
    with page.expect_navigation():
        page.keyboard.press("Enter")
    expect_status(page, "Ready")
    assert client.clusters.get("keys").node_count == 2


def test_a_page_outlasts_a_restart_of_the_server(visit, tmp_path):
    with Server(tmp_path, enabled_drivers="local,fake") as server:
        page = visit(server.start()).sign_in("admin", server.home.admin_password())
        server.kill()
        expect(page.locator("#offline")).to_be_visible()
        with server.start().client() as client:
            client.templates.create("plain", image_id="ubuntu")
            client.clusters.create("later", template="plain")
        expect(page.get_by_role("link", name="later")).to_be_visible()
        expect(page.locator("#offline")).to_be_hidden()
