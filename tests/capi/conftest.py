"""Real Keystone, and stand-ins for the rest of the cloud."""

import pytest

from tests.support import cloud as cloud_stand_in
from tests.support import keystone


@pytest.fixture(scope="session")
def cloud(tmp_path_factory):
    folder = tmp_path_factory.mktemp("cloud")
    with keystone.running(folder) as identity, cloud_stand_in.running(identity, folder) as cloud:
        yield cloud


@pytest.fixture(scope="session")
def caller(cloud):
    return cloud.member("alice")
