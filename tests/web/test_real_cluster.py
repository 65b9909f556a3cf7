"""A real local cluster, from signing in to deleting it."""

import subprocess

import pytest
from playwright.sync_api import expect

from tests.support import host
from tests.support.server import REPOSITORY, Server
from tests.web.visitor import choose, errors, expect_status, field, follow, submit

SHOP = REPOSITORY / "examples/shop"


@pytest.mark.main_path
def test_a_clusters_life(visit, tmp_path):
    host.require_nodes()
    with Server(tmp_path, armada_allowed_folders=SHOP) as server:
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
    (folder / "shop.yaml").write_text(text.replace("location: charts", f"location: {SHOP}/charts"))
    follow(page, "Apply a manifest")
    submit(page, "Plan", {"Armada documents": text.replace("location: charts", f"location: {folder}")})
    assert "armada_allowed_folders" in errors(page)["documents"]
    page.get_by_label("Or read them from a file").set_input_files(folder / "shop.yaml")
    expect(field(page, "Armada documents")).to_have_value((folder / "shop.yaml").read_text())
    submit(page, "Plan")
    assert page.locator(".changes").inner_text().split() == ["Install", "shop/shop-stock"]
    assert "12 anchors in stock" in page.locator(".diff").inner_text()

    submit(page, "Apply the manifest", {"Overrides": "chart:stock:values.text=<i>13 anchors</i>"})
    assert "nothing was applied" in page.locator("#plan").inner_text()
    assert page.locator(".diff .added", has_text="<i>13 anchors</i>").count()
    submit(page, "Apply the manifest")
    expect(page.locator("#timeline")).to_contain_text("Applied shop: 1 installed")
    expect(page.locator("#releases tbody tr")).to_contain_text(["Deployed"])
    expect(page.locator("#releases td").first).to_have_text("shop-stock")
