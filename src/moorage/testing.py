"""A pytest fixture that gives tests a real local cluster. In conftest.py: pytest_plugins = ["moorage.testing"]"""

import os
import shlex
import socket
import subprocess
import sys
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path

import pytest

__all__ = ["RunningCluster", "moorage_cluster", "moorage_cluster_file"]
_NAME = "test"


@dataclass(frozen=True)
class RunningCluster:
    name: str
    env: Mapping[str, str] = field(repr=False)
    """The whole environment for a child process: it has KUBECONFIG, and kubectl and helm on its PATH."""

    @property
    def kubeconfig(self) -> Path:
        return Path(self.env["KUBECONFIG"])

    def kubectl(self, *arguments: str, stdin: str | None = None) -> str:
        """Its output. A failure fails the test, with kubectl's words."""
        return _run(["kubectl", *arguments], self.env, stdin)

    def moorage(self, *arguments: str) -> str:
        return _run([sys.executable, "-P", "-m", "moorage", *arguments], self.env)


@pytest.fixture(scope="session")
def moorage_cluster_file() -> Path | None:
    """Override it to name a file for `moorage up -f`."""
    return None


@pytest.fixture(scope="session")
def moorage_cluster(
    moorage_cluster_file: Path | None, tmp_path_factory: pytest.TempPathFactory
) -> Iterator[RunningCluster]:
    """It has a server and a home of its own, so the developer's clusters are never touched."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = listener.getsockname()[1]
    elsewhere = ("MOORAGE_URL", "MOORAGE_TOKEN", "MOORAGE_DATABASE_URL", "MOORAGE_KEYSTONE_URL")
    env = {name: value for name, value in os.environ.items() if name not in elsewhere}
    # With no file of settings, since that could name the developer's database.
    env |= {
        "MOORAGE_HOME": str(tmp_path_factory.mktemp("moorage")),
        "MOORAGE_PORT": str(port),
        "MOORAGE_CONFIG": os.devnull,
    }
    cluster = RunningCluster(_NAME, env)
    try:
        cluster.moorage("up", _NAME, *(["--file", str(moorage_cluster_file)] if moorage_cluster_file else []))
        exports = (word.partition("=") for word in shlex.split(cluster.moorage("env", _NAME)))
        yield RunningCluster(_NAME, env | {name: value for name, equals, value in exports if equals})
    finally:
        cluster.moorage("down", "--all", "--yes")


def _run(command: list[str], env: Mapping[str, str], stdin: str | None = None) -> str:
    result = subprocess.run(command, env=env, input=stdin or "", capture_output=True, text=True)
    if result.returncode:
        pytest.fail(f"{shlex.join(command)} failed:\n{result.stdout}{result.stderr}", pytrace=False)
    return result.stdout
