"""The contract suite on the drivers that need no cloud. tests/capi and tests/heat run it on theirs."""

from importlib.metadata import entry_points

import pytest

from moorage.drivers.contract import DriverContext
from moorage.drivers.local.driver import LocalDriver
from moorage.drivers.registry import ENTRY_POINT_GROUP
from tests.contract.suite import *  # noqa: F403
from tests.support import host
from tests.support.fake_driver import FakeDriver
from tests.support.records import ADMIN, a_template

# The class, its options, an image that it has, and what it needs of this machine.
DRIVERS = {
    "fake": (FakeDriver, {}, "ubuntu", lambda: None),
    "local": (
        LocalDriver,
        {"egress": False, "allow_non_admins": False, "cgroup_parent": None},
        "k8s-1.34",
        host.require_nodes,
    ),
}


@pytest.fixture(params=DRIVERS)
def name(request):
    DRIVERS[request.param][3]()
    return request.param


@pytest.fixture
def new_driver(name, tmp_path):
    kind, options, _, _ = DRIVERS[name]
    return lambda: kind(DriverContext(folder=tmp_path / name, options=options, toolbox=host.toolbox()))


@pytest.fixture
def template(name):
    return a_template(driver=name, image_id=DRIVERS[name][2], flavor_id="m1.small")


@pytest.fixture
def caller():
    return ADMIN


def test_every_installed_driver_is_held_to_the_contract():
    assert {point.name for point in entry_points(group=ENTRY_POINT_GROUP)} <= {*DRIVERS, "cluster_api", "heat"}
