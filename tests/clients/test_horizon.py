"""Horizon's magnum-ui in Chromium, behind a real Keystone. The driver and the rest of the cloud are stand-ins."""

from contextlib import contextmanager

import pytest
import yaml
from playwright.sync_api import expect

from tests.clients import horizon
from tests.support import cloud, keystone
from tests.support.server import Server, eventually
from tests.web.visitor import Visitor, chromium


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    """Horizon's URL, and a client of Moorage for the member who will sign in."""
    tmp_path = tmp_path_factory.mktemp("horizon")
    with (
        keystone.running(tmp_path) as real,
        cloud.running(real, tmp_path, horizon.Cloud),
        Server(tmp_path, keystone_url=real.url, enabled_drivers="fake") as server,
    ):
        real.announce("container-infra", f"{server.url}/v1")
        real.add_user("member", real.make("project", name="team"), "member")
        with (
            server.start().client(real.token("member", "team")) as client,
            horizon.running(tmp_path / "horizon", real) as url,
        ):
            for version in ("1.33", "1.34"):
                # The form offers an upgrade only to a template whose kube_tag is later than the cluster's.
                client.templates.create(f"ok-{version}", image_id=f"ok-{version}", labels={"kube_tag": f"v{version}.3"})
            yield url, client


@contextmanager
def signed_in(url, path):
    with chromium() as browser, Visitor(browser, url, viewport={"width": 1400, "height": 1000}) as visitor:
        page = visitor.page
        page.goto(f"/auth/login/?next={path}")
        page.locator("#id_username").fill("member")
        page.locator("#id_password").fill(keystone.PASSWORD)
        page.get_by_role("button", name="Sign In").click()
        yield page


def row(page, name="shop"):
    return page.get_by_role("row").filter(has=page.get_by_role("link", name=name, exact=True))


def choose_action(page, action, name="shop"):
    row(page, name).locator(".dropdown-toggle").click()
    row(page, name).get_by_text(action).click()
    return page.locator(".modal-content", has=page.locator(".modal-footer"))


def submit(page, form, button="Submit"):
    """If Moorage refuses, Horizon's reply has its reason."""
    with page.expect_response(lambda reply: reply.request.method != "GET" and "container_infra" in reply.url) as sent:
        form.get_by_role("button", name=button).click()
    assert sent.value.ok, sent.value.text()


def test_create_resize_upgrade_and_delete(site):
    url, client = site
    with signed_in(url, "/project/clusters") as page:
        page.get_by_role("button", name="Create Cluster").click()
        form = page.locator(".modal-content", has_text="Create New Cluster")
        form.locator("[name=name]").fill("shop")
        form.locator("[name=cluster_template_id]").select_option(label="ok-1.33")
        expect(form.locator("dd", has_text="ok-1.33").first).to_be_visible()
        form.locator("[name=availability_zone]").select_option(label="east")
        form.locator("[name=keypair]").select_option(label="default")
        form.get_by_role("link", name="Size").click()
        form.locator("[name=master_flavor_id]").select_option(label="m1.small")
        form.locator("[name=node_count]").fill("2")
        form.locator("[name=flavor_id]").select_option(label="m1.large")
        form.get_by_role("link", name="Management").click()
        form.get_by_text("Automatically Repair Unhealthy Nodes").click()
        submit(page, form)
        client.clusters.wait("shop")
        made = client.clusters.get("shop")
        assert (made.node_count, made.raw["flavor_id"], made.raw["keypair"]) == (2, "m1.large", "default")
        assert (made.labels["availability_zone"], made.labels["auto_healing_enabled"].lower()) == ("east", "true")
        page.reload()
        expect(row(page)).to_contain_text("CREATE_COMPLETE")

        with page.expect_download() as download:
            choose_action(page, "Get Cluster Config")
        (entry,) = yaml.safe_load(download.value.path().read_text())["clusters"]
        assert entry["cluster"]["server"] == made.api_address

        page.reload()
        form = choose_action(page, "Resize Cluster")
        expect(form.locator("[name=node_count]")).to_have_value("2")
        form.locator("[name=node_count]").fill("3")
        submit(page, form)
        client.clusters.wait("shop")
        assert [node.state for node in client.clusters.nodes("shop")] == 4 * ["ready"]

        page.reload()
        form = choose_action(page, "Rolling Cluster Upgrade")
        form.locator("[name=cluster_template_id]").select_option(label="ok-1.34")
        submit(page, form)
        client.clusters.wait("shop")
        assert [node.version for node in client.clusters.nodes("shop")] == 4 * ["v1.34.3"]

        page.reload()
        expect(row(page)).to_contain_text("UPDATE_COMPLETE")
        row(page).get_by_role("link", name="shop", exact=True).click()
        for shown in ("ok-1.34", "v1.34.3", made.api_address):
            expect(page.locator("dd", has_text=shown).first).to_be_visible()

        page.goto("/project/clusters")
        submit(page, choose_action(page, "Delete Cluster"), "Delete Cluster")
        eventually(lambda: client.clusters.list() == [], "the delete")


def test_a_template_is_made_changed_and_deleted(site):
    url, client = site
    with signed_in(url, "/project/cluster_templates") as page:
        page.get_by_role("button", name="Create Cluster Template").click()
        form = page.locator(".modal-content", has_text="Create Cluster Template")
        form.locator("[name=name]").fill("own")
        form.locator("[name=coe]").select_option(label="Kubernetes")
        form.get_by_role("link", name="Node Spec").click()
        form.locator("[name=image_id]").select_option(label="ubuntu")
        form.locator("[name=flavor_id]").select_option(label="m1.small")
        form.locator("[name=docker_volume_size]").fill("20")
        form.get_by_role("link", name="Network").click()
        form.locator("[name=external_network_id]").select_option(label="public")
        form.get_by_role("link", name="Labels").click()
        form.locator("[name=labels]").fill("a=1,b=2")
        submit(page, form)
        made = client.templates.get("own").raw
        assert (made["network_driver"], made["docker_volume_size"], made["labels"]) == (
            "calico",
            20,
            {"a": "1", "b": "2"},
        )

        page.reload()
        form = choose_action(page, "Update Cluster Template", "own")
        expect(form.locator("[name=name]")).to_have_value("own")
        form.get_by_role("link", name="Node Spec").click()
        form.locator("[name=docker_volume_size]").fill("30")
        form.get_by_role("link", name="Network").click()
        form.locator("label span", has_text="Master LB").click()
        form.get_by_role("link", name="Labels").click()
        form.locator("[name=labels]").fill("a=3")
        submit(page, form)
        changed = client.templates.get("own").raw
        assert [changed[key] for key in ("docker_volume_size", "master_lb_enabled", "labels")] == [30, True, {"a": "3"}]

        page.reload()
        submit(page, choose_action(page, "Delete Cluster Template", "own"), "Delete Cluster Template")
        assert "own" not in [template.name for template in client.templates.list()]
