"""Fixtures for the suites that run real clusters."""

import pytest

from tests.support import host
from tests.support.server import Server


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    host.require_nodes()
    with Server(tmp_path_factory.mktemp("local")) as server:
        yield server.start()


@pytest.fixture
def client(server):
    with server.client() as client:
        yield client
