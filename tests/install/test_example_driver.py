"""The example driver, installed as a package of its own into a folder that only these tests put on the path."""

import subprocess
import sys
from pathlib import Path

import pytest

from moorage.client import ApiError, OperationFailedError
from moorage.nodes.kubernetes.control_plane import PROGRAMS
from tests.support import host
from tests.support.kubectl import Kubectl
from tests.support.server import REPOSITORY, Server, free_port

pytestmark = pytest.mark.main_path
EXAMPLE = REPOSITORY / "examples/loopback-driver"


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    folder = tmp_path_factory.mktemp("example")
    install = (
        Path(sys.executable).with_name("uv"),
        "pip",
        "install",
        "--quiet",
        "--offline",
        "--no-cache",
        "--no-deps",
    )
    subprocess.run([*install, "--python", sys.executable, "--target", folder / "packages", EXAMPLE], check=True)
    (folder / "programs").mkdir()
    for name in PROGRAMS:
        (folder / "programs" / name).symlink_to(host.program(name))
    return folder


@pytest.fixture
def server(installed, tmp_path):
    port = free_port()  # No other test has this port, so none has these addresses.
    settings = {"programs": installed / "programs", "api_port": port, "network": f"127.{port >> 8}.{port & 255}.0/24"}
    with Server(tmp_path, enabled_drivers="loopback", **{f"loopback_{k}": v for k, v in settings.items()}) as server:
        server.env["PYTHONPATH"] = str(installed / "packages")
        yield server


def test_it_passes_the_contracts_tests(server, tmp_path):
    options = ("-q", "-c", EXAMPLE / "pyproject.toml", "-p", "no:cacheprovider", f"--basetemp={tmp_path}/inner")
    command = [sys.executable, "-B", "-m", "pytest", *options, EXAMPLE / "tests"]
    result = subprocess.run(command, env=server.env, cwd=tmp_path, capture_output=True, text=True)
    assert (result.returncode, "9 passed" in result.stdout) == (0, True), result.stdout + result.stderr


def test_its_settings_are_checked_as_the_server_starts(server):
    refused = server.cli("serve", env={"MOORAGE_LOOPBACK_NETWORK": "127.1.1.0/30"}, status=1)
    assert "MOORAGE_LOOPBACK_NETWORK is not valid: it must be a /24" in refused.stderr


def test_it_makes_a_cluster_and_remembers_it_across_a_restart(server):
    with server.start().client() as client:
        client.templates.create("plain", image_id="control-plane")
        try:
            cluster = client.clusters.create("demo", template="plain", node_count=1)
            assert cluster.api_address.endswith(f".1:{server.env['MOORAGE_LOOPBACK_API_PORT']}")
            kubectl = Kubectl(server, "demo")
            kubectl("create", "configmap", "kept")
            with pytest.raises(ApiError, match="one master"):
                client.clusters.update("demo", master_count=3)

            server.kill()
            server.start()
            client.clusters.resize("demo", 2, nodes_to_remove=["node-2"])
            assert [node.name for node in client.clusters.nodes("demo")] == ["node-1", "node-3", "node-4"]
            assert kubectl.get("configmap", "kept")["metadata"]["name"] == "kept"
            with pytest.raises(OperationFailedError, match="is full"):
                client.clusters.create("second", template="plain")
        finally:
            for cluster in client.clusters.list():
                client.clusters.delete(cluster.uuid)
    assert not host.pids_mentioning(server.home.driver_folder("loopback"))
    assert not list(server.home.driver_folder("loopback").iterdir())
