"""Real Keystone and real management API servers, with stand-ins for the controllers and the rest of the cloud."""

from contextlib import ExitStack

import pytest

from tests.capi.api_server import ApiServer, running_etcd
from tests.capi.controllers import Controllers
from tests.capi.site import Site
from tests.support import cloud as cloud_stand_in
from tests.support import keystone

PROVIDERS = ("v0.14", "v0.15")


@pytest.fixture(scope="session")
def etcd(tmp_path_factory):
    with running_etcd(tmp_path_factory.mktemp("kubernetes")) as etcd:
        yield etcd


@pytest.fixture(scope="session")
def api_servers(etcd):
    return {provider: ApiServer(etcd, provider) for provider in PROVIDERS}


@pytest.fixture(scope="session")
def cloud(tmp_path_factory, api_servers):
    """It asks for the API servers so that they start while Keystone does."""
    folder = tmp_path_factory.mktemp("cloud")
    with keystone.running(folder) as identity, cloud_stand_in.running(identity, folder) as cloud:
        yield cloud


@pytest.fixture(scope="session")
def alice(cloud):
    return cloud.member("alice")


@pytest.fixture(scope="session")
def caller(alice):
    return alice


@pytest.fixture(scope="session")
def managers(api_servers):
    """By the provider's version, the controllers of a management cluster."""
    with ExitStack() as stack:
        found = {name: Controllers(server.ready().install(name), name) for name, server in api_servers.items()}
        for controllers in found.values():
            stack.callback(controllers.stop)
        yield found


@pytest.fixture(params=PROVIDERS)
def provider(request):
    return request.param


@pytest.fixture
def controllers(managers, provider):
    controllers = managers[provider]
    yield controllers
    controllers.relent()
    violations, controllers.violations = controllers.violations, []
    assert not violations


@pytest.fixture(scope="session")
def sites(tmp_path_factory, cloud, caller):
    """Makes, once for each management cluster, a server that goes by Cluster API's word alone."""
    made = {}
    with ExitStack() as stack:

        def site_for(controllers):
            if controllers not in made:
                site = Site(tmp_path_factory.mktemp("site"), cloud, caller, controllers, reach_clusters=False)
                made[controllers] = stack.enter_context(site)
            return made[controllers]

        yield site_for


@pytest.fixture
def site(sites, controllers):
    return sites(controllers)
