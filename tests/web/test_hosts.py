"""The pages for hosts, against a server with a real sshd. The browser cannot enter its network, so forms go by HTTP."""

import re

from playwright.sync_api import expect

from tests.hosts.rack import Rack
from tests.support.server import Server, plain_http
from tests.web.visitor import expect_to_fit


def test_a_host_is_added_lent_checked_and_removed(visit, tmp_path):
    with (
        Rack(tmp_path / "rack", minors=()) as rack,
        rack.machines(1) as (machine,),
        Server(tmp_path) as server,
        server.start().client() as client,
        plain_http(base_url=f"{server.url}/ui", follow_redirects=True) as http,
    ):

        def post(path, **fields):
            proof = re.search(r'name="proof" value="(.*?)"', http.get("/hosts").text)[1]
            return http.post(path, data={"proof": proof, **fields})

        def relay(route):
            reply = http.get(route.request.url)
            route.fulfill(status=reply.status_code, content_type=reply.headers["content-type"], body=reply.content)

        post("/sign-in", user="admin", password=server.home.admin_password())
        key = rack.key.read_text()
        good = {"address": machine.address, "user": "root", "port": "22", "private_key": key, "name": "long" * 12}
        refused = post("/new-host", **good | {"address": "-o", "user": "a b", "port": "0", "pool": "A"})
        assert (refused.status_code, refused.text.count("aria-invalid")) == (400, 4)
        assert key.splitlines()[1] not in refused.text
        assert "shows the ssh-ed25519 key" in post("/new-host", **good, host_key="SHA256:other").text
        added = post("/new-host", **good, host_key=machine.host_key)
        (host,) = client.hosts.list()
        assert host.fingerprint in added.text

        client.users.add("ada", project="team")
        assert "There is no project" in post("/pools/default", project="nobody").text
        post("/pools/default", project="team")
        page = visit(server, viewport={"width": 340, "height": 700}).page
        page.route("**/*", relay)
        for path in ("/new-host", f"/hosts/{host.name}", f"/hosts/{host.name}/remove", "/pools/default", "/hosts"):
            assert page.goto(f"/ui{path}").status == 200
            expect_to_fit(page)
        expect(page.locator("#pools tbody td")).to_have_text(["default", "team", "1 of 1"])
        page.close()
        assert "No project" in post("/pools/default", reclaim="team").text

        with machine.cut_off():
            assert "Unusable" in post(f"/hosts/{host.name}").text
        assert "No hosts yet" in post(f"/hosts/{host.name}/remove").text
