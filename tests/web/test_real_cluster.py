"""A real local cluster, from signing in to deleting it."""

import shutil
import subprocess
from pathlib import Path

import pytest
from playwright.sync_api import expect

from tests.support import host
from tests.support.server import REPOSITORY, Server
from tests.web.visitor import choose, errors, expect_status, expect_to_fit, follow, submit

SHOP = REPOSITORY / "examples/shop"


@pytest.mark.main_path
def test_a_clusters_life(visit, tmp_path):
    host.require_nodes()
    with Server(tmp_path) as server:
        page = visit(server.start()).sign_in("admin", server.home.admin_password())
        follow(page, "Create your first cluster")
        choose(page, "Template", "k8s-1.34")
        submit(page, "Create the cluster", {"Name": "harbour", "Workers": 0, "Labels": "note=<b>bold</b>"})
        expect_status(page, "Ready")
        expect(page.locator("#labels")).to_contain_text("<b>bold</b>")
        expect(page.locator("#certificates")).to_contain_text("Oldest node")
        expect(page.locator("#releases")).to_contain_text("No Helm releases yet")

        follow(page, "Resize default-worker")
        with server.client() as client:
            cgroup = host.cgroup_of(server, client.clusters.get("harbour"))
        # A node joins within a second, unless nobody takes its taint away.
        with host.frozen(cgroup, "kube-controller"):
            submit(page, "Resize", {"Nodes": 1})
            expect(page.locator(".node.joining")).to_have_count(1)
            expect(page.locator(".running .reason")).to_contain_text("Waiting for harbour-worker-0 to be ready")
        expect(page.locator(".node.ready")).to_have_count(2)
        expect_status(page, "Ready")
        expect(page.locator("#timeline summary").first).to_contain_text("resize of default-worker from 0 to 1")

        with page.expect_download() as download:
            page.get_by_role("button", name="Download kubeconfig").click()
        kubectl = [host.program("kubectl"), f"--kubeconfig={download.value.path()}", f"--cache-dir={tmp_path}/kube"]
        listed = subprocess.run([*kubectl, "get", "nodes", "-o", "name"], capture_output=True, text=True, check=True)
        assert sorted(listed.stdout.split()) == sorted(f"node/{n}" for n in page.locator(".node b").all_inner_texts())

        apply_a_manifest(page, tmp_path)

        follow(page, "Delete")
        submit(page, "Delete the cluster", {"Type the cluster's name to confirm": "harbour"})
        expect_status(page, "Deleted")
        assert list(server.home.driver_folder("local").glob("*-*-*")) == []


def apply_a_manifest(page, folder):
    text = (SHOP / "manifest.yaml").read_text().replace("[stock, front]", "[stock]")
    follow(page, "Apply a manifest")
    submit(page, "Plan", {"Armada documents": text.replace("location: charts", f"location: {folder}")})
    assert "armada_allowed_folders" in errors(page)["documents"]
    upload(page, "Upload a folder", SHOP)
    submit(page, "Plan", {"Armada documents": text})
    assert page.locator(".changes").inner_text().split() == ["Install", "shop/shop-stock"]
    assert "12 anchors in stock" in page.locator(".diff").inner_text()

    submit(page, "Apply the manifest", {"Overrides": "chart:stock:values.text=<i>13 anchors</i>"})
    assert "nothing was applied" in page.locator("#plan").inner_text()
    assert page.locator(".diff .added", has_text="<i>13 anchors</i>").count()
    submit(page, "Apply the manifest")
    expect(page.locator("#timeline")).to_contain_text("Applied shop: 1 installed")
    expect(page.locator("#releases tbody tr")).to_contain_text(["Deployed"])
    expect(page.locator("#releases td").first).to_have_text("shop-stock")


def upload(page, label, path):
    page.get_by_label(label).set_input_files(path)
    expect(page.locator("#uploaded")).to_contain_text(path.name)


def test_the_example_snapshots_and_failures_on_a_real_cluster(visit, tmp_path):
    host.require_nodes()
    with Server(tmp_path) as server, server.start().client() as client:
        client.clusters.create("c", template="k8s-1.34", node_count=1)
        page = visit(server, viewport={"width": 360, "height": 700}).sign_in("admin", server.home.admin_password())
        page.goto("/ui/clusters/c")
        follow(page, "Snapshots")
        submit(page, "Take one now")
        expect(page.locator("#snapshots tbody tr")).to_have_count(1)
        expect_to_fit(page)
        with page.expect_download() as download:
            page.get_by_role("button", name="Download").click()
        (first,) = client.snapshots.list("c")
        assert download.value.path().stat().st_size == first.size

        fail_to_apply(page, tmp_path)
        apply_the_example_to_a_federation(page, client, tmp_path)

        page.goto("/ui/clusters/c")
        expect(page.locator("#releases td.name")).to_contain_text(["shop-front", "shop-stock"])
        expect(page.locator("#failed-apply")).to_have_count(0)
        expect_to_fit(page)
        follow(page, "Snapshots")
        follow(page, "Restore")
        submit(page, "Restore the cluster")
        assert "nothing was restored" in errors(page)["name"]
        submit(page, "Restore the cluster", {"Type the cluster's name to confirm": "c"})
        expect(page.locator(".running")).to_contain_text("Restore")
        assert page.get_by_role("button", name="Cancel…").count() == 0
        client.clusters.wait("c")
        expect(page.locator("#releases")).to_contain_text("No Helm releases yet")

        page.goto(f"/ui/clusters/c/snapshots/{first.id}?delete=1")
        submit(page, "Delete the snapshot")
        assert first.id not in [item.id for item in client.snapshots.list("c")]


def fail_to_apply(page, folder):
    broken = shutil.copytree(SHOP, folder / "broken")
    (broken / "charts/page/templates/page.yaml").write_text("{{ no_such_function }}")
    page.goto("/ui/clusters/c/manifest")
    upload(page, "Upload a folder", broken)
    with page.expect_response(page.url) as answer:
        submit(page, "Plan")
    assert answer.value.status == 422
    assert "no_such_function" in errors(page)["documents"]

    (broken / "charts/page/templates/page.yaml").write_text("{apiVersion: v1, kind: ConfigMap, metadata: {name: _}}")
    upload(page, "Or an archive, or YAML files", Path(shutil.make_archive(folder / "invalid", "zip", broken)))
    submit(page, "Plan")
    expect_to_fit(page)
    submit(page, "Apply the manifest")
    expect(page.locator("#failed-apply")).to_contain_text("shop-stock")
    page.goto("/ui?show=troubled")
    expect(page.locator("#clusters tbody")).to_contain_text("Apply failed")
    expect_to_fit(page)


def apply_the_example_to_a_federation(page, client, folder):
    client.federations.create("f", host="c", members=["c"])
    page.goto("/ui/federations/f/manifest")
    upload(page, "Or an archive, or YAML files", Path(shutil.make_archive(folder / "shop", "gztar", SHOP)))
    submit(page, "Plan", {"Overrides for one member": "c chart:front:values.replicas=1"})
    expect(page.locator(".diff .added", has_text="Welcome aboard").first).to_be_visible()
    expect_to_fit(page)
    submit(page, "Apply the manifest")
    expect(page.locator("#timeline summary").first).to_contain_text("Accepted the manifest shop")
    expect_status(page, "Ready")
