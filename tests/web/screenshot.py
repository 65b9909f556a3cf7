"""Takes the README's picture, of a real cluster half-way through an upgrade: python -m tests.web.screenshot"""

import tempfile
from pathlib import Path

from playwright.sync_api import expect

from tests.support.server import REPOSITORY, Server
from tests.web.visitor import Visitor, chromium

SHOP = REPOSITORY / "examples/shop"


def main():
    with tempfile.TemporaryDirectory() as folder, Server(Path(folder), armada_allowed_folders=SHOP) as server:
        with server.start().client() as client, server.http() as http:
            client.clusters.create("shop", template="k8s-1.33", node_count=3)
            manifest = (SHOP / "manifest.yaml").read_text().replace("location: charts", f"location: {SHOP}/charts")
            yaml = {"Content-Type": "application/x-yaml"}
            http.post("/armada/shop/api/v1.0/apply", content=manifest, headers=yaml).raise_for_status()
            client.clusters.upgrade("shop", "k8s-1.34", wait=False)
        with chromium() as browser, Visitor(browser, server.url, viewport={"width": 1280, "height": 824}) as window:
            page = window.sign_in("admin", server.home.admin_password())
            page.goto("/ui/clusters/shop")
            expect(page.locator("#releases tbody tr")).to_have_count(2)
            page.wait_for_selector(".nodes:has(.new):has(.old):has(.joining, .draining)", timeout=600_000)
            page.screenshot(path=REPOSITORY / "docs/images/dashboard.png", animations="disabled")


if __name__ == "__main__":
    main()
