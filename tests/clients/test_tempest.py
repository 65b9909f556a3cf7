"""magnum-tempest-plugin's API tests, with the stand-in driver."""

import json
import re
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from tests.support import tools
from tests.support.server import Server, fetch

# It needs a live cluster, writes to a fixed folder under /tmp, and then sleeps for five minutes.
LEFT_OUT = "test_create_list_sign_delete_clusters"
SETTINGS = """\
[auth]
use_dynamic_credentials = false
test_accounts_file = {folder}/accounts.yaml
[identity]
uri_v3 = {identity}/identity/v3
region = RegionOne
[oslo_concurrency]
lock_path = {folder}/locks
[service_available]
magnum = true
[magnum]
image_id = ubuntu
flavor_id = m1.small
master_flavor_id = m1.small
network_driver = flannel
"""


@contextmanager
def with_a_compute_service(server):
    """Tempest begins by deleting a keypair in Nova. This passes logins on, adds a Nova, and answers that one call."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            login = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            reply = fetch(server.url + self.path, "POST", json=login).raise_for_status()
            body, endpoint = reply.json(), {"interface": "public", "region": "RegionOne", "url": url}
            body["token"]["catalog"].append({"type": "compute", "name": "nova", "endpoints": [endpoint]})
            self.send_response(201)
            self.send_header("X-Subject-Token", reply.headers["X-Subject-Token"])
            self.end_headers()
            self.wfile.write(json.dumps(body).encode())

        def do_DELETE(self):
            self.send_response(202)
            self.end_headers()

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as front:
        url = f"http://127.0.0.1:{front.server_port}"
        threading.Thread(target=front.serve_forever).start()
        try:
            yield url
        finally:
            front.shutdown()


def test_its_api_tests_pass(tmp_path):
    with Server(tmp_path, enabled_drivers="fake") as server, with_a_compute_service(server.start()) as identity:
        accounts = []
        for index, role in enumerate(2 * ["admin"] + 4 * ["member"]):
            user = server.client().users.add(f"user{index}", project=f"project{index}", role=role)
            account = {"username": user.name, "password": user.password, "project_name": user.project_name}
            accounts.append({**account, "roles": [role]})
        (tmp_path / "accounts.yaml").write_text(json.dumps(accounts))
        (tmp_path / "tempest.conf").write_text(SETTINGS.format(folder=tmp_path, identity=identity))
        env = tools.variables(tmp_path, TEMPEST_CONFIG_DIR=tmp_path)
        runner = (tools.environment("tempest") / "python", "-m", "testtools.run")
        subjects = ("cluster", "cluster_template", "cluster_template_admin", "magnum_service")
        modules = [f"magnum_tempest_plugin.tests.api.v1.test_{subject}" for subject in subjects]
        found = tools.run(*runner, "--list", *modules, env=env, cwd=tmp_path).stdout.split()
        chosen = [name for name in found if name.startswith("magnum") and LEFT_OUT not in name]
        (tmp_path / "chosen").write_text("\n".join(chosen))
        report = tools.run(*runner, "--load-list", "chosen", *modules, env=env, cwd=tmp_path).stdout
    assert re.search(r"Ran 29 tests.*\nOK\n", report), report
