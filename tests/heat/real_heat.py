"""A real Heat on loopback, beside a real Keystone."""

import subprocess
from contextlib import contextmanager, suppress
from pathlib import Path

import httpx2

from tests.support import tools
from tests.support.keystone import PASSWORD
from tests.support.server import eventually, fetch

HERE = Path(__file__).parent
_SETTINGS = """\
[DEFAULT]
transport_url = fake://
plugin_dirs = {plugins}
environment_dir = {folder}/none
template_dir = {folder}/none
auth_encryption_key = 0123456789abcdef0123456789abcdef
stack_user_domain_name = heat
stack_domain_admin = heat-admin
stack_domain_admin_password = {password}
action_retry_limit = 0
default_log_levels = heat=WARN
rpc_response_timeout = 300
[database]
connection = sqlite:///{folder}/heat.db?timeout=120
sqlite_synchronous = false
max_pool_size = 64
[paste_deploy]
api_paste_config = {environment}/etc/heat/api-paste.ini
[keystone_authtoken]
auth_type = password
auth_url = {keystone}
www_authenticate_uri = {keystone}
interface = public
username = heat
password = {password}
project_name = admin
user_domain_id = default
project_domain_id = default
[trustee]
auth_type = password
auth_url = {keystone}
username = heat
password = {password}
user_domain_id = default
[clients_keystone]
auth_uri = {keystone}
[oslo_messaging_notifications]
driver = noop
"""


@contextmanager
def starting(folder, port, keystone_url, cloud_url):
    """Heat calls Keystone only once it is asked something, so the two start side by side. Yields what ends that."""
    programs = tools.environment("keystone")
    places = {"folder": folder, "plugins": HERE / "plugins", "environment": programs.parent, "keystone": keystone_url}
    (folder / "heat.conf").write_text(_SETTINGS.format(password=PASSWORD, **places))
    command = [programs / "python", "-P", HERE / "serve_heat.py", str(port), folder / "heat.db"]
    with (folder / "heat.log").open("w") as log:
        process = subprocess.Popen(
            [*command, "--config-file", folder / "heat.conf"],
            env=tools.variables(folder, STAND_IN_CLOUD=cloud_url),
            stdout=log,
            stderr=log,
        )

    def answers():
        assert process.poll() is None, (folder / "heat.log").read_text()
        with suppress(httpx2.TransportError):
            return fetch(f"http://127.0.0.1:{port}/")

    def finish(keystone):
        _enrol(keystone, port)
        eventually(answers, "Heat to start")

    try:
        yield finish
    finally:
        process.kill()
        process.wait()


def _enrol(keystone, port):
    (project,) = keystone.http.get("projects", params={"name": "admin"}).json()["projects"]
    (admin,) = keystone.http.get("roles", params={"name": "admin"}).json()["roles"]
    keystone.add_user("heat", project["id"], "service")
    keystone.make("role", name="heat_stack_user")
    domain = keystone.make("domain", name="heat")
    user = keystone.make("user", name="heat-admin", password=PASSWORD, domain_id=domain)
    keystone.http.put(f"domains/{domain}/users/{user}/roles/{admin['id']}").raise_for_status()
    keystone.announce("orchestration", f"http://127.0.0.1:{port}/v1/%(project_id)s")
