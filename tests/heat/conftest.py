from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass

import pytest

from tests.heat import addons, real_heat
from tests.heat import iaas as stand_in
from tests.heat.world import World
from tests.support import cloud as lookups
from tests.support import keystone as real_keystone
from tests.support.server import Server, free_port, plain_http


@dataclass
class OpenStack:
    keystone: real_keystone.Keystone
    cloud: lookups.Cloud
    iaas: stand_in.Iaas
    heat_port: int

    def heat(self, caller):
        url = f"http://127.0.0.1:{self.heat_port}/v1/{caller.project_id}"
        return plain_http(base_url=url, headers={"X-Auth-Token": caller.token})

    def stacks(self, caller):
        with self.heat(caller) as heat:
            return heat.get("stacks").raise_for_status().json()["stacks"]

    def trusts(self, caller):
        return self.keystone.http.get("OS-TRUST/trusts", params={"trustor_user_id": caller.user_id}).json()["trusts"]

    def credentials(self, caller):
        return self.keystone.http.get(f"users/{caller.user_id}/application_credentials").json()[
            "application_credentials"
        ]

    def all_that_heat_shows(self, caller):
        """Of every stack: itself, its events with their resources' properties, and its resources' metadata."""
        with self.heat(caller) as heat:
            paths = ["software_deployments/metadata/node"]
            for stack in self.stacks(caller):
                paths.append(path := f"stacks/{stack['stack_name']}/{stack['id']}")
                events = heat.get(f"{path}/events").raise_for_status().json()["events"]
                paths += [
                    f"{path}/resources/{item['resource_name']}/events/{item['id']}"
                    for item in events
                    if item["resource_name"] == "server"
                ]
                paths += [f"{path}/resources/handle/metadata"] * ("kind=server" in stack["tags"])
            return [heat.get(path).raise_for_status().json() for path in paths]

    def assert_nothing_left(self, cluster, caller):
        assert self.iaas.of(cluster) == self.stacks(caller) == self.trusts(caller) == self.credentials(caller) == []


@pytest.fixture(scope="session")
def openstack(tmp_path_factory):
    folder, keystone_port, heat_port = tmp_path_factory.mktemp("openstack"), free_port(), free_port()
    with ExitStack() as stack:
        iaas, url = stack.enter_context(stand_in.running())
        finish = stack.enter_context(real_heat.starting(folder, heat_port, f"http://127.0.0.1:{keystone_port}/v3", url))
        keystone = stack.enter_context(real_keystone.running(folder, keystone_port))
        finish(keystone)
        yield OpenStack(keystone, stack.enter_context(lookups.running(keystone, folder)), iaas, heat_port)


@pytest.fixture(scope="session")
def server(openstack, tmp_path_factory):
    folder = tmp_path_factory.mktemp("server")
    server = Server(folder, enabled_drivers="heat,magnum_heat", **openstack.cloud.settings)
    server.configure(heal_after_seconds=5, heat_addons=addons.write_manifest(folder))
    try:
        yield server.start()
    finally:
        server.stop()


@pytest.fixture(scope="session", autouse=True)
def scenarios(request, openstack, server, tmp_path_factory):
    """Starts every chosen test that is marked `side_by_side`: most of their time is spent waiting."""

    def run(test, folder):
        with World(test.cluster, openstack, server, folder) as world:
            test.scenario(world)

    # Those that boot their servers take longest, so they go first.
    tests = sorted(
        (item.function for item in request.session.items if hasattr(item.function, "scenario")),
        key=lambda test: not test.boots,
    )
    # Heat is one process, so more would only queue there until their requests time out.
    with ThreadPoolExecutor(max_workers=3) as pool:
        yield {test.cluster: pool.submit(run, test, tmp_path_factory.mktemp(test.cluster)) for test in tests}
        pool.shutdown(cancel_futures=True)
