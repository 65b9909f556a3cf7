import pytest

from tests.support import host
from tests.support.local_fixtures import client
from tests.support.server import Server

__all__ = ["client"]


@pytest.fixture(scope="session")
def server(tmp_path_factory):
    host.require_root()
    host.require_nodes()
    with Server(tmp_path_factory.mktemp("swarm"), health_seconds=1) as server:
        yield server.start()
