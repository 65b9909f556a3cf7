"""A real Keystone on loopback, with SQLite."""

import sqlite3
import subprocess
from contextlib import closing, contextmanager, suppress

import httpx2
from cryptography.fernet import Fernet

from tests.support import tools
from tests.support.server import eventually, free_port, plain_http

PASSWORD = "only-for-tests"
_SETTINGS = """\
[database]
connection = sqlite:///{folder}/keystone.db
sqlite_synchronous = false
[fernet_tokens]
key_repository = {folder}/tokens
[fernet_receipts]
key_repository = {folder}/receipts
[credential]
key_repository = {folder}/credentials
[identity]
password_hash_rounds = 4
[cache]
enabled = true
backend = oslo_cache.dict
[oslo_messaging_notifications]
driver = noop
transport_url = fake://
"""
# One thread: more would meet a locked database.
_SERVE = """
import sys, waitress
port, sys.argv = sys.argv[1], sys.argv[:1]
from keystone.wsgi.api import application
waitress.serve(application, host="127.0.0.1", port=port, threads=1)
"""


class Keystone:
    def __init__(self, url, process):
        self.url, self.process = url, process
        self.http = plain_http(base_url=url)

    def token(self, user, project):
        default = {"domain": {"id": "default"}}
        proof = {"methods": ["password"], "password": {"user": {"name": user, "password": PASSWORD, **default}}}
        scope = {"project": {"name": project, **default}} if project else "unscoped"
        reply = self.http.post("auth/tokens", json={"auth": {"identity": proof, "scope": scope}})
        return reply.raise_for_status().headers["X-Subject-Token"]

    def make(self, kind, **fields):
        return self.http.post(f"{kind}s", json={kind: fields}).raise_for_status().json()[kind]["id"]

    def add_user(self, name, project_id, role):
        (role,) = self.http.get("roles", params={"name": role}).json()["roles"]
        user_id = self.make("user", name=name, password=PASSWORD)
        self.http.put(f"projects/{project_id}/users/{user_id}/roles/{role['id']}").raise_for_status()

    def announce(self, kind, url):
        service = self.make("service", type=kind, name=kind)
        self.make("endpoint", service_id=service, interface="public", region_id="RegionOne", url=url)


@contextmanager
def running(folder, port=None):
    programs, port = tools.environment("keystone"), port or free_port()
    url, env = f"http://127.0.0.1:{port}/v3", tools.variables(folder, OS_KEYSTONE_CONFIG_DIR=folder)
    (folder / "keystone.conf").write_text(_SETTINGS.format(folder=folder))
    with closing(sqlite3.connect(folder / "keystone.db")) as database:
        database.execute("PRAGMA journal_mode=WAL")
    for keys in ("tokens", "receipts", "credentials"):  # As keystone-manage would, which takes seconds to start.
        (folder / keys).mkdir(mode=0o700)
        for index in "01":
            (folder / keys / index).write_bytes(Fernet.generate_key())
    bootstrap = (f"--bootstrap-password={PASSWORD}", "--bootstrap-region-id=RegionOne", f"--bootstrap-public-url={url}")
    for step in (("db_sync",), ("bootstrap", *bootstrap)):
        tools.run(programs / "keystone-manage", "--config-file", folder / "keystone.conf", *step, env=env)
    with (folder / "keystone.log").open("w") as log:
        process = subprocess.Popen([programs / "python", "-c", _SERVE, str(port)], env=env, stdout=log, stderr=log)
    keystone = Keystone(url, process)

    def answers():
        assert process.poll() is None, (folder / "keystone.log").read_text()
        with suppress(httpx2.TransportError):
            return keystone.token("admin", "admin")

    try:
        keystone.http.headers["X-Auth-Token"] = eventually(answers, "Keystone to start")
        yield keystone
    finally:
        process.kill()
        process.wait()
