"""A real server process in a home of its own, for tests and benchmarks."""

import os
import secrets
import signal
import socket
import sqlite3
import ssl
import subprocess
import sys
import time
from contextlib import closing, suppress
from pathlib import Path

import httpx2

from moorage.cli import admin_token
from moorage.client import ApiError, Client
from moorage.server.home import Home

REPOSITORY = Path(__file__).parents[2]
MOORAGE = str(Path(sys.executable).with_name("moorage"))
PATIENCE = float(os.environ.get("TEST_PATIENCE_SECONDS", 120))
# A developer's own cache, programs and mirror save downloads. Their other settings must not leak in.
KEPT_SETTINGS = ("MOORAGE_CACHE", "MOORAGE_PROGRAMS_DIR", "MOORAGE_CONDA_CHANNEL")
_claims = []


def free_port():
    """Below the kernel's own range, and claimed, so that no other suite takes it before a server starts or restarts."""
    while True:
        port, claim = 12_400 + secrets.randbelow(4000), socket.socket(socket.AF_UNIX)
        try:
            claim.bind(f"\0moorage-test-port-{port}")
            socket.create_server(("127.0.0.1", port)).close()
        except OSError:
            claim.close()
        else:
            _claims.append(claim)
            return port


def plain_http(verify=None, **options):
    """httpx's own limit of five seconds is too short for a busy machine, and its CAs are slow to read."""
    verify = verify or ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    return httpx2.Client(timeout=PATIENCE, trust_env=False, verify=verify, **options)


def fetch(url, method="GET", **options):
    with plain_http() as http:
        return http.request(method, url, **options)


def eventually(check, what, seconds=PATIENCE):
    """The first true result of `check`. The limit only ends a test that would otherwise hang."""
    started = time.monotonic()
    while True:
        began = time.monotonic()
        if result := check():
            return result
        now = time.monotonic()
        assert now - started < seconds, f"gave up waiting for {what}"
        # A long wait, and a costly check such as a run of kubectl, leave the processor to what is waited for.
        time.sleep(max(0.02, min((now - started) / 10, 0.5), min(4 * (now - began), 2)))


def wait_for_reason(client, name, words):
    """For a reason that stays until the test acts. One that passes by itself can be missed: see `wait_for_event`."""
    return eventually(lambda: words in (reason := client.clusters.get(name).status_reason or "") and reason, words)


def wait_for_event(client, operation, words):
    def has_happened():
        now = client.operations.get(operation.id)
        found = any(words in event.message for event in now.events)
        assert found or not now.finished_at, f"it ended without {words!r}: {now.reason}"
        return found

    eventually(has_happened, words, 5 * PATIENCE)


def cancel_unfinished(client):
    """An operation that a test left waiting would poll its driver, on a shared server, for the rest of the run."""
    for operation in client.operations.list():
        if not operation.finished_at:
            with suppress(ApiError):  # It has just ended.
                client.operations.cancel(operation.id)


def stored_in(folder, postgres_url=None):
    if postgres_url:
        return Server.postgres.dump(postgres_url)
    return b"".join(path.read_bytes() for path in folder.glob("moorage.db*"))


class Server:
    postgres = None
    """Set by the option --postgres."""

    def __init__(self, folder, *, prefix=(), **settings):
        self.home = Home(folder / "home")
        self.log = folder / "server.log"
        self.port = free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        self.prefix = list(prefix)
        self.program = MOORAGE
        self.process = None
        self.env = {
            name: value
            for name, value in os.environ.items()
            if name in KEPT_SETTINGS or not name.startswith(("MOORAGE_", "OS_", "KUBECONFIG", "PYTHONDONTWRITE"))
        }
        self.env["XDG_CONFIG_HOME"] = str(folder / "config")
        self.env.setdefault("XDG_RUNTIME_DIR", str(folder))  # As in a login, where it must not reach the nodes.
        # This makes the test-only drivers installed.
        self.env["PYTHONPATH"] = os.pathsep.join([str(REPOSITORY), str(REPOSITORY / "tests/support/site")])
        if self.postgres and "database_url" not in settings:
            self.configure(database_url=self.postgres.new_database())
        self.configure(
            home=self.home.path, port=self.port, **{"local_egress": False, "programs_from": "packages", **settings}
        )

    def configure(self, **settings):
        self.env |= {f"MOORAGE_{name.upper()}": str(value) for name, value in settings.items()}

    def stored(self):
        return stored_in(self.home.path, self.env.get("MOORAGE_DATABASE_URL"))

    def sql(self, statement):
        if url := self.env.get("MOORAGE_DATABASE_URL"):
            return self.postgres.execute(url, statement)
        with closing(sqlite3.connect(self.home.database, isolation_level=None)) as database:
            return database.execute(statement).fetchall()

    def start(self, *options):
        with self.log.open("a") as log:
            self.process = subprocess.Popen(
                [*self.prefix, self.program, "serve", *options],
                env=self.env,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )

        def listens():
            assert self.process.poll() is None, self.log.read_text()
            server = self.home.running_server()
            return server and server.pid == self.process.pid

        eventually(listens, "the server to start")
        return self

    def stop(self, how=signal.SIGTERM):
        if self.process:
            self.process.send_signal(how)
            try:
                self.process.wait(PATIENCE)
            finally:
                self.process.kill()
                self.process = None

    def kill(self):
        self.stop(signal.SIGKILL)

    def client(self, token=None):
        return Client(self.url, token or self.admin_token(), timeout=PATIENCE)

    def http(self, token=None, version="latest"):
        headers = {"X-Auth-Token": token or self.admin_token()}
        if version:
            headers["OpenStack-API-Version"] = f"container-infra {version}"
        return plain_http(base_url=self.url, headers=headers)

    def admin_token(self):
        return admin_token.current(self.home, self.url)

    def add_user(self, name, project, role):
        """The user's token."""
        with self.client() as admin:
            return admin.users.add(name, project=project, role=role).token

    def cli(self, *arguments, status=0, env=None, stdin=""):
        result = subprocess.run(
            [*self.prefix, self.program, *map(str, arguments)],
            env=self.env | (env or {}),
            cwd=self.log.parent,
            input=stdin,
            capture_output=True,
            text=True,
        )
        assert status in (None, result.returncode), result.stdout + result.stderr
        assert "Traceback" not in result.stderr
        return result

    def __enter__(self):
        return self

    def __exit__(self, *_):
        """Leave nothing running, whatever state a failed test left things in."""
        try:
            has_clusters = any(self.home.driver_folder("local").glob("*"))
            if has_clusters or ((running := self.home.running_server()) and running.background):
                if self.env.pop("MOORAGE_KEYSTONE_URL", None):  # Keystone may be what has failed.
                    self.stop()
                self.cli("down", "--all")
        finally:
            self.stop()
