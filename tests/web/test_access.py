"""Signing in, policy, and the guards on cookies and forms."""

import pytest
from playwright.sync_api import expect

from moorage.client import ApiError
from tests.support import keystone
from tests.support.server import Server, eventually
from tests.web.visitor import choose, errors, expect_status, field, follow, submit

FORM = {"name": "c", "template": "plain", "master_count": "1", "node_count": "1"}


def post(page, path, headers=None, **fields):
    proof = page.locator("[name=proof]").first.input_value()
    return page.request.post(f"/ui{path}", form={"proof": proof, **fields}, headers=headers, max_redirects=0)


@pytest.mark.main_path
def test_signing_in_and_out(visit, server, member):
    page = visit(server).page
    page.goto("/ui/templates")
    submit(page, "Sign in", {"User name": member.name, "Password": "wrong"})
    assert "is wrong" in errors(page)["password"]
    assert [field(page, name).input_value() for name in ("User name", "Password")] == [member.name, ""]
    submit(page, "Sign in", {"Password": member.password})
    assert page.url == f"{server.url}/ui/templates"
    (cookie,) = page.context.cookies()
    assert (cookie["httpOnly"], cookie["sameSite"], cookie["path"]) == (True, "Lax", "/ui")

    submit(page, "Sign out")
    page.context.add_cookies([cookie])
    page.goto("/ui")
    assert page.url == f"{server.url}/ui/sign-in"
    for onward in ("//127.0.0.1:1/", "@127.0.0.1:1", "http://127.0.0.1:1"):
        page.goto("/ui/sign-in")
        reply = post(page, "/sign-in", user=member.name, password=member.password, next=onward)
        assert reply.headers["location"].startswith("/ui")


def test_an_open_page_asks_for_a_password_once_its_user_is_removed(server, member, page):
    with server.client() as admin:
        admin.users.delete(member.name)
    page.evaluate("document.dispatchEvent(new Event('visibilitychange'))")
    expect(page.get_by_role("heading", name="Sign in")).to_be_visible()


def test_moorage_ui_signs_in_once(visit, server, tmp_path):
    (opener := tmp_path / "browser").write_text(f'#!/bin/sh\necho "$1" > {tmp_path}/opened\n')
    opener.chmod(0o700)
    (tmp_path / "opened").touch()
    token = server.admin_token()
    printed = server.cli("ui", env={"BROWSER": str(opener)})
    address = eventually((tmp_path / "opened").read_text, "the browser to be opened").strip()
    assert token not in address
    assert "ticket" not in printed.stdout + printed.stderr
    first, second = visit(server).page, visit(server).page
    assert second.request.get(address, headers={"Sec-Fetch-Site": "cross-site"}).status == 400
    first.goto(address)
    assert first.url == f"{server.url}/ui"
    expect(first.locator(".who")).to_contain_text("admin")
    second.goto(address)
    expect(second.get_by_role("alert")).to_contain_text("has been used")
    assert address.partition("=")[2] not in server.log.read_text()
    submit(first, "Sign out")
    assert server.admin_token() == token
    assert second.request.post("/ui/tickets", headers={"X-Auth-Token": "nonsense"}).status == 401


def test_forms_from_elsewhere_do_nothing(visit, server, member, client, page):
    others = visit(server).sign_in(member.name, member.password).locator("[name=proof]").input_value()
    for proof in ("", "é", others):
        assert post(page, "/create", **FORM, proof=proof).status == 403
    for site in ("cross-site", "same-site"):
        assert post(page, "/create", {"Sec-Fetch-Site": site}, **FORM).status == 403
    assert post(page, "/sign-in", user=member.name, password=member.password, proof="").status == 403
    assert post(page, "/sign-in", user="x" * 300_000).status == 413
    page.request.get("/ui/create", params=FORM)
    assert client.clusters.list() == []
    assert post(page, "/create", **FORM).status == 303


def test_every_reply_is_confined(page):
    for path in ("", "/", "/sign-in", "/nowhere", "/sign-out", "/static/live.js", "/clusters/none"):
        policy = page.request.get(f"/ui{path}").headers["content-security-policy"]
        assert policy.startswith("default-src 'none'")
        assert "unsafe" not in policy
    assert page.request.get("/ui").headers["cache-control"] == "no-store"
    assert "Secure" in page.request.get("/ui/sign-in", headers={"X-Forwarded-Proto": "https"}).headers["set-cookie"]


def test_a_reader_sees_everything_and_changes_nothing(visit, server, enrol, client):
    cluster = client.clusters.create("c", template="plain")
    client.templates.create("next", image_id="stuckforever-1.34", master_lb_enabled=True)
    client.clusters.upgrade("c", "next", wait=False)
    upgrade = next(item for item in client.operations.list("c") if item.action == "upgrade")
    reader = enrol("reader")
    page = visit(server).sign_in(reader.name, reader.password)
    expect(page.get_by_role("link", name="Create a cluster")).to_have_count(0)
    page.get_by_role("link", name="c", exact=True).click()
    expect(page.locator(".node.joining")).to_have_count(1)
    expect(page.locator("#certificates")).to_contain_text("Cluster CA")
    expect(page.locator("main button, main .button")).to_have_text(["Schedule"])

    actions = [f"/clusters/{cluster.uuid}/{name}" for name in ("resize", "upgrade", "manifest", "kubeconfig", "delete")]
    for path in ("/create", f"/operations/{upgrade.id}", *actions):
        reply = post(page, path, **FORM, verb="cancel")
        assert (reply.status, "The policy rule" in reply.text()) == (403, True), path
    assert len(client.operations.list("c")) == 2
    with server.client() as admin:
        refused = [entry.action for entry in admin.audit(limit=7) if entry.outcome == "refused"]
    assert refused[::-1] == [
        *("cluster:create", "operation:update", "cluster:resize", "cluster:upgrade"),
        *("cluster:change_releases", "certificate:create", "cluster:delete"),
    ]
    client.operations.cancel(upgrade.id)


def test_a_project_sees_nothing_of_another(visit, server, enrol, client, project):
    kept, gone = (client.clusters.create(f"{project}-{name}", template="plain") for name in ("kept", "gone"))
    client.clusters.delete(gone.uuid)
    stranger = enrol("member", f"other-{project[::-1]}")
    page = visit(server).sign_in(stranger.name, stranger.password)
    for path in ("", f"?q={kept.uuid}", "/quotas", "/templates"):
        assert project not in page.request.get(f"/ui{path}").text()
    for end in (gone.uuid, kept.uuid, *(f"{kept.uuid}/{name}" for name in ("releases", "certificates", "delete"))):
        assert page.request.get(f"/ui/clusters/{end}").status == 404

    page = visit(server).sign_in("admin", server.home.admin_password())
    page.goto(f"/ui?q={project}")
    page.get_by_role("link", name=kept.name).click()
    expect(page.locator("main .button, main button")).to_have_text(["Upgrade", "Schedule", "Delete"])
    expect(page.locator("#project")).to_have_text(f"Project {project}")
    assert post(page, f"/clusters/{kept.uuid}/kubeconfig").status == 404


def test_a_reader_is_refused_every_other_change(visit, server, enrol, client):
    client.clusters.create("c", template="plain")
    client.nodegroups.create("c", "extra")
    client.federations.create("f", host="c")
    reader = enrol("reader")
    page = visit(server).sign_in(reader.name, reader.password)
    for path in ("/templates/plain", "/templates", "/federations/f", "/federations", "/clusters/c/schedule"):
        assert page.goto(f"/ui{path}").status == 200
        expect(page.locator("main button, main .button")).to_have_count(0)
    expect(page.get_by_role("link", name="Hosts")).to_have_count(0)
    for path in (
        *("/new-template", "/templates/plain/delete", "/new-federation"),
        *(f"/federations/f/{end}" for end in ("members", "upgrade", "manifest", "resume", "delete")),
        *(f"/clusters/c/groups/{end}" for end in ("new", "extra", "extra/delete")),
        *(f"/clusters/c/{end}" for end in ("stop", "start", "schedule", "schedule/cancel", "snapshots/x")),
        *("/new-host", "/hosts/h", "/hosts/h/remove", "/pools/default"),
    ):
        reply = post(page, path, name="f")
        assert (reply.status, "The policy rule" in reply.text()) == (403, True), path


def test_an_admin_sees_whose_things_they_are_and_clears_the_way_to_a_delete(visit, server, client, project):
    cluster = client.clusters.create("c", template="plain")
    client.federations.create(f"a-{project}", host="c", members=["c"])
    client.schedules.update("c", stop_cron="0 0 1 1 *")
    page = visit(server).sign_in("admin", server.home.admin_password())
    for path in ("/federations", "/maintenance", f"/templates/{cluster.cluster_template_id}"):
        page.goto(f"/ui{path}")
        expect(page.get_by_text(project, exact=True).first).to_be_visible()
    page.goto(f"/ui/clusters/{cluster.uuid}/delete")
    expect(page.locator(".notice.bad")).to_contain_text(f"belongs to the project {project}")
    follow(page, f"a-{project}")
    expect(page.locator("main .button")).to_have_text(["Change members", "Delete"])
    follow(page, "Delete")
    expect(page.locator(".notice.bad")).to_contain_text(f"belongs to the project {project}")
    submit(page, "Delete the federation", {"Type the federation's name to confirm": f"a-{project}"})
    eventually(lambda: not client.federations.list(), "the federation to go")
    page.goto(f"/ui/clusters/{cluster.uuid}/delete")
    submit(page, "Delete the cluster", {"Type the cluster's name to confirm": "c"})
    expect_status(page, "Deleted")
    expect(page.locator("#project")).to_contain_text(project)


def test_a_member_is_told_that_the_local_driver_is_for_admins(page):
    for path in ("/create", "/templates", "/templates/k8s-1.34"):
        page.goto(f"/ui{path}")
        expect(page.locator(".refusal")).to_contain_text("Only admins may use the local driver")


def test_what_was_typed_outlasts_the_session(visit, server, member, client, page):
    follow(page, "Create a cluster")
    choose(page, "Template", "plain")
    cookies, other = page.context.cookies(), visit(server).page
    other.context.add_cookies(cookies)
    other.goto("/ui")
    submit(other, "Sign out")  # It revokes the token that both windows hold.
    submit(page, "Create the cluster", {"Name": "patient", "Labels": "a=1"})
    expect(page.locator("main .notice")).to_contain_text("Your session has ended")
    submit(page, "Sign in", {"User name": member.name, "Password": member.password})
    expect(field(page, "Name")).to_have_value("patient")
    assert client.clusters.list() == []
    submit(page, "Create the cluster")
    assert client.clusters.get("patient").labels == {"a": "1"}
    submit(page, "Sign out")
    assert page.evaluate("sessionStorage.length") == 0


def test_a_sign_in_in_another_tab_reaches_the_first(server, enrol, member, client, page):
    def sign_in_elsewhere(user):
        tab = page.context.new_page()
        tab.goto("/ui/sign-in")
        submit(tab, "Sign in", {"User name": user.name, "Password": user.password})

    listing, colleague = page.context.new_page(), enrol("member")
    listing.goto("/ui/templates")
    follow(page, "Create a cluster")
    choose(page, "Template", "plain")
    sign_in_elsewhere(colleague)
    for tab in (page, listing):
        expect(tab.locator(".who")).to_contain_text(colleague.name)
    expect(page.locator("#switched")).to_be_visible()
    submit(page, "Create the cluster", {"Name": "mine"})
    expect(page.locator("main")).to_contain_text(f"You are now {colleague.name}")
    follow(page, "Open the page again")
    expect(field(page, "Name")).to_have_value("")  # The draft is the first user's.
    assert client.clusters.list() == []

    choose(page, "Template", "plain")
    proof = page.locator("main [name=proof]").input_value()
    sign_in_elsewhere(colleague)
    expect(page.locator("main [name=proof]")).not_to_have_value(proof)
    submit(page, "Create the cluster", {"Name": "theirs"})
    assert [item.name for item in client.clusters.list()] == ["theirs"]


def test_behind_a_real_keystone(visit, tmp_path):
    with keystone.running(tmp_path) as real, Server(tmp_path, keystone_url=real.url) as server:
        real.add_user("ada", real.make("project", name="team"), "member")
        page = visit(server.start()).page
        page.goto("/ui")
        submit(page, "Sign in", {"User name": "ada", "Password": keystone.PASSWORD})
        assert "no default one" in errors(page)["project"]
        submit(page, "Sign in", {"Password": keystone.PASSWORD, "Project": "admin"})
        assert "no role in that project" in errors(page)["password"]
        submit(page, "Sign in", {"Password": keystone.PASSWORD, "Project": "team"})
        expect(page.locator(".who")).to_have_text("ada in team")
        cookies = page.context.cookies()

        token = real.token("ada", "team")
        other = visit(server).page
        other.goto(server.cli("ui", "--no-browser", env={"MOORAGE_TOKEN": token}).stdout.strip())
        expect(other.locator(".who")).to_have_text("ada in team")

        submit(page, "Sign out")
        page.context.add_cookies(cookies)
        page.goto("/ui")
        assert page.url.endswith("/ui/sign-in")
        with server.client(token) as client, pytest.raises(ApiError, match="Only admins may use the local driver"):
            client.clusters.create("c", template="k8s-1.34")
        other.goto("/ui/create")
        expect(other.get_by_role("heading", name="There is no template that you can use")).to_be_visible()

        submit(page, "Sign in", {"User name": "ada", "Password": keystone.PASSWORD, "Project": "team"})
        real.process.kill()
        submit(page, "Sign out")
        expect(page.get_by_role("alert")).to_contain_text("could not be revoked")
        assert page.goto("/ui").url.endswith("/ui/sign-in")
