"""A real server and a real Chromium. Every test fails on a script's error, a breach of the content security policy,
or a request to another host."""

import uuid
from contextlib import ExitStack

import pytest

from tests.support.server import REPOSITORY, Server, cancel_unfinished
from tests.web.visitor import Visitor, chromium


@pytest.fixture(scope="session")
def browser():
    with chromium() as browser:
        yield browser


@pytest.fixture(scope="session")
def server(tmp_path_factory):
    settings = {"enabled_drivers": "local,fake,hosts", "health_seconds": 3600, "max_clusters_per_project": 20}
    with Server(tmp_path_factory.mktemp("web"), armada_allowed_folders=REPOSITORY / "examples", **settings) as server:
        yield server.start()


@pytest.fixture
def project():
    return f"p{uuid.uuid4().hex[:8]}"


@pytest.fixture
def enrol(server, project):
    """Adds a user to a project that is this test's alone."""

    def add(role, project=project):
        with server.client() as admin:
            return admin.users.add(f"{role}-{uuid.uuid4().hex[:8]}", project=project, role=role)

    return add


@pytest.fixture
def member(enrol):
    return enrol("member")


@pytest.fixture
def client(server, member):
    with server.client(member.token) as client:
        client.templates.create("plain", image_id="ok-1.33", master_lb_enabled=True)
        yield client
        cancel_unfinished(client)


@pytest.fixture
def visit(browser):
    """Opens a window with no cookies."""
    with ExitStack() as stack:
        yield lambda server, **options: stack.enter_context(Visitor(browser, server.url, **options))


@pytest.fixture
def page(visit, server, member):
    return visit(server).sign_in(member.name, member.password)
