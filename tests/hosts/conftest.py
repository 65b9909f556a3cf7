from contextlib import contextmanager

import pytest

from tests.hosts.rack import Rack
from tests.support.server import Server


@pytest.fixture(scope="module")
def rack(tmp_path_factory, only_main_path):
    with Rack(tmp_path_factory.mktemp("rack"), ["1.34"] if only_main_path else ["1.33", "1.34"]) as rack:
        yield rack


@pytest.fixture(scope="module")
def new_server(rack, tmp_path_factory):
    @contextmanager
    def running(machines=(), **settings):
        settings = {"health_seconds": 1, "hosts_patience_seconds": 3, **settings}
        with Server(tmp_path_factory.mktemp("server"), **settings) as server:
            server.env.pop("SSH_AUTH_SOCK", None)
            with server.start().client() as client:
                for machine in machines:
                    client.hosts.add(machine.login)
                yield server, client

    return running
