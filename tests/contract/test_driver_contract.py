"""The contract's tests on the drivers that need no cloud. tests/capi and tests/heat run them on theirs."""

from dataclasses import replace
from importlib.metadata import entry_points

import pytest

from moorage.config.settings import DRIVERS_GROUP
from moorage.drivers.local.driver import LocalDriver
from moorage.drivers.testing import DriverContract, new_context
from tests.support import host
from tests.support.fake_driver import FakeDriver
from tests.support.records import a_template
from tests.support.server import PATIENCE


class TestFake(DriverContract):
    timeout_seconds = PATIENCE

    @pytest.fixture
    def new_driver(self, tmp_path):
        return lambda: FakeDriver(new_context(tmp_path / "fake"))

    @pytest.fixture
    def template(self):
        return a_template(driver="fake", image_id="ubuntu", flavor_id="m1.small")


class TestLocal(DriverContract):
    timeout_seconds = PATIENCE

    @pytest.fixture
    def new_driver(self, tmp_path):
        host.require_nodes()
        return lambda: LocalDriver(replace(new_context(tmp_path / "local", {"egress": False}), toolbox=host.binaries()))

    @pytest.fixture
    def template(self):
        return a_template(driver="local", image_id="k8s-1.34", flavor_id="m1.small")


def test_every_installed_driver_is_held_to_the_contract():
    # magnum_heat makes no cluster, which is what the contract begins with.
    assert {point.name for point in entry_points(group=DRIVERS_GROUP)} - {"magnum_heat"} <= {
        "fake",
        "local",
        "hosts",
        "cluster_api",
        "heat",
    }
