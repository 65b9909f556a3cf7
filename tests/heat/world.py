"""One test's own user, project and cluster, in the OpenStack and the server that all share."""

from contextlib import ExitStack
from types import SimpleNamespace

import pytest

from moorage.client import ApiError
from tests.heat.mesos import Mesos
from tests.heat.nodes import Nodes
from tests.support import host
from tests.support.kubectl import Kubectl

NEEDED = {"keypair_id": "default", "external_network_id": "public"}
BASICS = {"coe": "mesos", "image_id": "ubuntu", **NEEDED}


def side_by_side(cluster, *, boots=False):
    """The test gets a World, and runs on a thread from the start of the session. `cluster` is one word."""

    def wrap(scenario):
        def test(scenarios):
            scenarios[cluster].result()

        test.__dict__.update(cluster=cluster, boots=boots, scenario=scenario)
        return test

    return wrap


def refused(status, words, call, *arguments, **options):
    with pytest.raises(ApiError, match=words) as refusal:
        call(*arguments, **options)
    assert refusal.value.status == status


class World(ExitStack):
    def __init__(self, name, openstack, server, folder):
        super().__init__()
        self.name, self.openstack, self.server, self.folder, self.iaas = name, openstack, server, folder, openstack.iaas
        self.become(openstack.cloud.member(name))

    def become(self, caller):
        self.caller, self.client = caller, self.enter_context(self.server.client(caller.token))

    def use_mesos(self):
        """With the template `first`."""
        self.mesos = self.iaas.hosts[self.name] = Mesos(self.folder)
        self.callback(self.mesos.close)
        self.client.templates.create("first", **BASICS)

    def boot_servers(self, image, api_port):
        host.require_root()
        host.require_nodes()
        nodes = Nodes(
            self.folder / self.name,
            api_port,
            [self.openstack.heat_port, self.openstack.keystone.http.base_url.port],
            image,
        )
        self.iaas.hosts[self.name] = self.enter_context(nodes)
        return nodes

    def cli(self, *arguments):
        return self.server.cli(*arguments, env={"MOORAGE_URL": self.server.url, "MOORAGE_TOKEN": self.caller.token})

    def kubectl(self):
        return Kubectl(SimpleNamespace(cli=self.cli, log=self.folder / "log", prefix=[]), self.name)

    def servers(self):
        return {item["name"].removeprefix(f"{self.name}-"): item for item in self.iaas.of(self.name, "Server")}

    def cluster(self):
        return self.client.clusters.get(self.name)

    def delete(self):
        self.client.clusters.delete(self.name)
        self.openstack.assert_nothing_left(self.name, self.caller)
