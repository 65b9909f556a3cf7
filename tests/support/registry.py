"""Debian's docker-registry, on loopback."""

import json
import subprocess
from contextlib import contextmanager, suppress

import httpx2

from moorage.binaries.catalog import DebianBundle
from tests.support import host
from tests.support.server import eventually, fetch, free_port

LOGIN = ("reader", "open-sesame")
_HASHED = "$2b$04$.jSLzS/omrivM3y/eeZp4uPQflSWIuh92ji6W2yDgb3mI4cWTzFMS"


@contextmanager
def registry(folder, *, with_login=False):
    """Yields its port."""
    unpacked = host.binaries().fetch_bundle(DebianBundle("docker-registry", ("docker-registry",)), lambda *_: None)
    port, storage = free_port(), {"filesystem": {"rootdirectory": str(folder / "registry")}}
    (folder / "logins").write_text(f"{LOGIN[0]}:{_HASHED}\n")
    logins = {"auth": {"htpasswd": {"realm": "test", "path": str(folder / "logins")}}} if with_login else {}
    (folder / "config.yml").write_text(
        json.dumps({"version": 0.1, "storage": storage, "http": {"addr": f"127.0.0.1:{port}"}, **logins})
    )

    def answers():
        with suppress(httpx2.TransportError):
            return fetch(f"http://127.0.0.1:{port}/v2/").status_code in (200, 401)

    command = [unpacked / "usr/bin/docker-registry", "serve", folder / "config.yml"]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        try:
            eventually(answers, "the registry")
            yield port
        finally:
            process.kill()
