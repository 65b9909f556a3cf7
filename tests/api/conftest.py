"""These tests talk to a real server process. Only its driver is a stand-in."""

import uuid
from contextlib import suppress

import pytest

from moorage.client import ApiError
from tests.support.server import Server, cancel_unfinished


@pytest.fixture(scope="session")
def server(tmp_path_factory):
    # No health check comes between a test's report of health and its reading of that.
    with Server(tmp_path_factory.mktemp("api"), enabled_drivers="local,fake", health_seconds=3600) as server:
        yield server.start()


@pytest.fixture
def project():
    return f"p{uuid.uuid4().hex}"


@pytest.fixture
def token(server, project):
    """Of a member of a project that is this test's alone."""
    return server.add_user(f"member-{project}", project, "member")


@pytest.fixture
def http(server, token):
    with server.http(token) as http:
        yield http


@pytest.fixture
def client(server, token):
    with server.client(token) as client:
        client.templates.create("plain", image_id="ubuntu", labels={"a": "1", "b": "2"}, master_lb_enabled=True)
        yield client
        with suppress(ApiError):  # The test has removed its user.
            cancel_unfinished(client)
