import pytest

from moorage.drivers.cluster_api.driver import ClusterApiDriver
from moorage.drivers.testing import DriverContract, new_context
from tests.support.records import a_template
from tests.support.server import PATIENCE


@pytest.fixture
def provider():
    return "v0.14"  # Most of the other tests have v0.15.


class TestClusterApi(DriverContract):
    timeout_seconds = PATIENCE

    @pytest.fixture
    def new_driver(self, controllers, cloud, tmp_path):
        made = []

        def new_driver():
            settings = {**cloud.settings, "kubeconfig": controllers.server.kubeconfig("moorage")}
            made.append(ClusterApiDriver(new_context(tmp_path, settings)))
            return made[-1]

        yield new_driver
        for driver in made:
            driver.management.close()

    @pytest.fixture
    def template(self):
        flavors = {"flavor_id": "m1.small", "master_flavor_id": "m1.medium"}
        return a_template(driver="cluster_api", image_id="ubuntu-1.34", coe_version="v1.34.3", **flavors)

    @pytest.fixture
    def caller(self, alice):
        return alice
