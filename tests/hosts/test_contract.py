"""The contract's tests, on hosts with a real systemd and sshd."""

from dataclasses import asdict

import pytest

from moorage.drivers.contract import DriverContext
from moorage.drivers.hosts.driver import HostsDriver
from moorage.drivers.hosts.ssh import Login
from moorage.drivers.testing import DriverContract, new_template
from tests.support import host
from tests.support.server import PATIENCE


@pytest.fixture(scope="module")
def context(rack, tmp_path_factory):
    context = DriverContext(folder=tmp_path_factory.mktemp("hosts"), options={}, toolbox=host.binaries())
    with rack.machines(3) as machines:
        for machine in machines:
            login = Login(**asdict(machine.login))
            HostsDriver(context).hosts.add(login, name=None, pool="default", sudo=None, node_address=None)
        yield context


class TestHosts(DriverContract):
    timeout_seconds = PATIENCE

    @pytest.fixture
    def new_driver(self, context):
        return lambda: HostsDriver(context)

    @pytest.fixture
    def template(self):
        return new_template(driver="hosts", image_id="hosts-k8s-1.34", cluster_distro="host")
