"""The contract suite, on real Heat and Keystone."""

import time

import pytest

from moorage.drivers.contract import DriverContext
from moorage.drivers.heat.driver import HeatDriver
from moorage.drivers.heat.settings import HeatSettings
from tests.contract.suite import *  # noqa: F403
from tests.support import host
from tests.support.records import a_template
from tests.support.server import PATIENCE


class Unhurried(HeatDriver):
    def observe(self, target):
        """The suite asks without a pause, which would leave Heat no time for its work."""
        time.sleep(0.7)
        return super().observe(target)


@pytest.fixture
def new_driver(openstack, tmp_path, monkeypatch):
    # The server would try a slow call again, and the suite does not.
    monkeypatch.setattr("moorage.drivers.openstack.connections._TIMEOUT_SECONDS", PATIENCE)
    options = {name.removeprefix("heat_"): value for name, value in HeatSettings()} | openstack.cloud.settings
    return lambda: Unhurried(DriverContext(folder=tmp_path / "heat", options=options, toolbox=host.toolbox()))


@pytest.fixture
def template():
    return a_template(
        driver="heat",
        image_id="flatcar-1.34",
        cluster_distro="flatcar",
        flavor_id="m1.small",
        keypair_id="default",
        external_network_id="public",
        master_lb_enabled=False,
        floating_ip_enabled=False,
    )


@pytest.fixture(scope="module")
def caller(openstack):
    return openstack.cloud.member("contract")
