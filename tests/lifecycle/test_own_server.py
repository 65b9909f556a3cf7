"""The background server's commands, a home that cannot work, and the pytest fixture."""

import json
import subprocess
import sys

import pytest

from tests.support import host
from tests.support.server import Server, fetch


@pytest.fixture
def fresh(tmp_path):
    host.require_nodes()
    with Server(tmp_path) as server:
        yield server


def test_a_command_starts_the_server_and_the_server_commands_steer_it(fresh):
    def status(code=0):
        return json.loads(fresh.cli("server", "status", "-o", "json", status=code).stdout)

    assert not status(1)["running"]
    assert "Starting the server" in fresh.cli("cluster", "list").stderr
    first = status()["pid"]
    fresh.cli("server", "restart")
    assert f"as process {status()['pid']}" in fresh.cli("server", "start").stdout
    assert status()["pid"] != first
    assert fresh.cli("server", "logs").stdout.count("Serving at") == 2
    fresh.cli("server", "stop")
    assert not status(1)["running"]
    assert "stop it where it runs" in fresh.start().cli("server", "stop", status=1).stderr


def test_with_a_lost_key_the_cause_is_named_and_clusters_can_be_removed(fresh):
    fresh.cli("up", "--nodes", 0)
    with fresh.client() as client:
        cgroup = host.cgroup_of(fresh, client.clusters.get("demo"))
    key = fresh.home.encryption_key.rename(fresh.log.with_name("key"))
    assert "key's file is missing" in fetch(f"{fresh.url}/readyz").json()["reason"]
    fresh.cli("server", "stop")
    assert "encryption.key is missing" in fresh.cli("up", status=1).stderr
    assert "encryption.key is missing" in fresh.cli("doctor", status=1).stdout
    assert "Removed demo" in fresh.cli("down", "--all").stderr
    assert (cgroup.pids(), list(fresh.home.driver_folder("local").iterdir())) == (set(), [])
    key.rename(fresh.home.encryption_key)
    assert json.loads(fresh.cli("cluster", "list", "-o", "json").stdout) == []


def test_with_a_full_disk_the_cause_is_named_and_clusters_can_be_removed(fresh):
    host.require_root()
    fresh.home.path.mkdir()
    script = """
        set -e; mount -t tmpfs -o size=500m none "$MOORAGE_HOME"; trap '$0 down --all' EXIT
        $0 up --nodes 0 >&2; cat /dev/zero > "$MOORAGE_HOME/filler" || true
        $1 wget -qSO- 127.0.0.1:$MOORAGE_PORT/readyz 2>&1 || true
        ! $0 up 2>&1; ! $0 doctor; $0 down --all 2>&1; ls "$MOORAGE_HOME/drivers/local"; echo END
    """
    command = ["unshare", "--mount", "sh", "-c", script, fresh.program, host.program("busybox")]
    said = subprocess.run(command, env=fresh.env, capture_output=True, text=True).stdout
    assert (said.count("is full"), "503" in said, said.endswith("Removed demo\nEND\n")) == (3, True, True), said


def test_the_pytest_fixture(fresh, tmp_path):
    (tmp_path / "conftest.py").write_text('pytest_plugins = ["moorage.testing"]\n')
    test = "def test(moorage_cluster):\n    assert moorage_cluster.kubectl('get', 'nodes').count(' Ready') == 2\n"
    (tmp_path / "test_it.py").write_text(test)
    command = [sys.executable, "-m", "pytest", f"--basetemp={tmp_path}/inner", "test_it.py"]
    assert "1 passed" in subprocess.run(command, cwd=tmp_path, env=fresh.env, capture_output=True, text=True).stdout
    assert not host.pids_mentioning(tmp_path / "inner")
    assert not list(tmp_path.glob("inner/*/drivers/local/*"))
