"""Magnum's clients, unmodified. The server has the local driver, and the stand-in for failures."""

import pytest

from tests.support import host, tools
from tests.support.server import Server


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    host.require_nodes()
    with Server(tmp_path_factory.mktemp("clients"), enabled_drivers="local,fake") as server:
        yield server.start()


@pytest.fixture
def client(server):
    with server.client() as client:
        yield client


@pytest.fixture
def cloud(server, tmp_path):
    """What `moorage env` gives OpenStack's clients."""
    return tools.variables(tmp_path, OS_CLOUD="moorage", OS_CLIENT_CONFIG_FILE=server.home.clouds)
