"""The contract's tests, on real Heat and Keystone."""

import pytest

from moorage.drivers.heat.driver import HeatDriver
from moorage.drivers.testing import DriverContract, new_context
from tests.support.records import a_template
from tests.support.server import PATIENCE


@pytest.fixture(scope="module")
def member(openstack):
    return openstack.cloud.member("contract")


class TestHeat(DriverContract):
    timeout_seconds = PATIENCE
    poll_seconds = 1  # More often would leave Heat no time for its work.

    @pytest.fixture
    def new_driver(self, openstack, tmp_path, monkeypatch):
        # The server would try a slow call again, and these tests do not.
        monkeypatch.setattr("moorage.drivers.openstack.connections._TIMEOUT_SECONDS", PATIENCE)
        return lambda: HeatDriver(new_context(tmp_path / "heat", openstack.cloud.settings))

    @pytest.fixture
    def template(self):
        return a_template(
            driver="heat",
            image_id="flatcar-1.34",
            cluster_distro="flatcar",
            flavor_id="m1.small",
            keypair_id="default",
            external_network_id="public",
            master_lb_enabled=False,
            floating_ip_enabled=False,
            # The driver calls the API's address, and only a floating one is on this machine's loopback.
            labels={"master_lb_floating_ip_enabled": "true"},
        )

    @pytest.fixture
    def caller(self, member):
        return member
