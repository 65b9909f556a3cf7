"""Moorage as a user installs it: outside the checkout, with nothing of the tests on its path."""

import subprocess
import sys
from pathlib import Path

import pytest

from tests.support import host
from tests.support.kubectl import Kubectl, fetch_script, start_web
from tests.support.server import REPOSITORY, Server

UV, PIP = (Path(sys.executable).with_name(name) for name in ("uv", "pip"))


@pytest.mark.parametrize("source", [pytest.param("wheel", marks=pytest.mark.main_path), "git"])
def test_a_cluster_from_an_installed_copy(source, tmp_path):
    host.require_nodes()
    if source == "wheel":
        subprocess.run([UV, "build", "--quiet", "--out-dir", tmp_path, REPOSITORY], check=True)
        (package,) = tmp_path.glob("*.whl")
    else:
        package = f"git+{REPOSITORY.as_uri()}"
    subprocess.run([UV, "venv", "--quiet", "--python", sys.executable, tmp_path / "venv"], check=True)
    place, pins = ("--python", tmp_path / "venv"), ("--constraint", REPOSITORY / "requirements.txt")
    installers = {"wheel": (UV, "pip", "install", *place), "git": (PIP, *place, "install", "--no-compile")}
    subprocess.run([*installers[source], "--quiet", *pins, package], check=True)

    with Server(tmp_path) as server:
        del server.env["PYTHONPATH"]
        server.program = tmp_path / "venv/bin/moorage"
        server.cli("up", "--nodes", "2")
        assert b"/venv/bin/python" in Path(f"/proc/{server.home.running_server().pid}/cmdline").read_bytes()
        kubectl = Kubectl(server, "demo")
        start_web(kubectl, "web", on="demo-worker-0")
        assert kubectl.output_of("client", fetch_script("http://web"), on="demo-worker-1") == "hello from web\n"
        server.cli("down", "--all")
        assert not list(server.home.driver_folder("local").iterdir())
