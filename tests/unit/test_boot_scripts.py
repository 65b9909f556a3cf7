"""The scripts that a server's programs come through, where they can run outside a node."""

import hashlib
import subprocess
import threading
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler
from pathlib import Path

import pytest

from moorage.drivers import heat
from moorage.nodes import render
from tests.support import archives

SCRIPTS, HEAT_SCRIPTS = (Path(package.__file__).with_name("scripts") for package in (render, heat))


@pytest.mark.parametrize(
    "script", sorted([*SCRIPTS.glob("*.sh"), *HEAT_SCRIPTS.glob("*.sh")]), ids=lambda path: path.name
)
def test_it_parses(script):
    subprocess.run(["bash", "-n", script], check=True)


@pytest.fixture
def fetch(tmp_path):
    """Offers a download with a checksum, and has the script get the program `tool` from it."""
    (mirror := tmp_path / "mirror").mkdir()
    with HTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=mirror)) as server:

        def run(name, content, checksum_of=None):
            (mirror / name).write_bytes(content)
            (mirror / "sums").write_text(f"{hashlib.sha256(checksum_of or content).hexdigest()}  {name}\n")
            base = f"http://127.0.0.1:{server.server_port}"
            command = ["bash", SCRIPTS / "fetch.sh", tmp_path / "bin", "tool", f"{base}/{name}", f"{base}/sums"]
            return subprocess.run(command, env={"PATH": "/usr/bin:/bin"}, capture_output=True, text=True)

        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield run
        server.shutdown()


def test_a_program_is_fetched_once_and_only_with_its_checksum(fetch, tmp_path):
    refused = fetch("tool", b"changed", checksum_of=b"first")
    assert (refused.returncode, (tmp_path / "bin/tool").exists()) == (1, False)
    assert "checksum" in refused.stderr
    for content in (b"first", b"second"):
        assert fetch("tool", content).returncode == 0
        assert (tmp_path / "bin/tool").read_bytes() == b"first"


def test_an_archive_gives_all_its_programs(fetch, tmp_path):
    assert fetch("all.tar.gz", archives.tar({"v1/tool": b"a", "v1/other": b"b"}, "w:gz")).returncode == 0
    assert sorted(path.name for path in (tmp_path / "bin").iterdir()) == ["other", "tool"]
