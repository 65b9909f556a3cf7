import pytest

from moorage.drivers.cluster_api.driver import ClusterApiDriver
from moorage.drivers.contract import DriverContext
from tests.contract.suite import *  # noqa: F403
from tests.support import host
from tests.support.records import a_template


@pytest.fixture
def provider():
    return "v0.14"  # Most of the other tests have v0.15.


@pytest.fixture
def new_driver(controllers, cloud, tmp_path):
    made = []

    def new_driver():
        options = {**cloud.settings, "kubeconfig": controllers.server.kubeconfig("moorage")}
        made.append(ClusterApiDriver(DriverContext(folder=tmp_path, options=options, toolbox=host.toolbox())))
        return made[-1]

    yield new_driver
    for driver in made:
        driver.management.close()


@pytest.fixture
def template():
    flavors = {"flavor_id": "m1.small", "master_flavor_id": "m1.medium"}
    return a_template(driver="cluster_api", image_id="ubuntu-1.34", coe_version="v1.34.3", **flavors)
