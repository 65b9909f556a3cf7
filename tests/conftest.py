import os
from unittest import mock

import pytest
from hypothesis import HealthCheck, Phase, settings
from hypothesis.internal.conjecture import providers

pytest.register_assert_rewrite("tests.support", "moorage.drivers.testing")
settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=[HealthCheck.too_slow, HealthCheck.function_scoped_fixture],
    # To shrink a failing rollout takes minutes. CI prints what reproduces it instead.
    phases=[Phase.explicit, Phase.generate] if os.environ.get("CI") else list(Phase),
    print_blob=True,
)
settings.load_profile("seeded")
# Hypothesis also draws the literals of whichever of our modules are imported, and has no setting against it. The
# seeded examples would then shift with any change to the source, and with the choice of tests.
mock.patch.object(providers, "is_local_module_file", return_value=False).start()


def pytest_addoption(parser):
    parser.addoption("--postgres", action="store_true", help="give each test's server or database a PostgreSQL")


@pytest.fixture(scope="session")
def only_main_path(request):
    """Whether this is CI's short run, in which a costly scenario may take a smaller cluster."""
    return request.config.getoption("markexpr") == "main_path"


@pytest.fixture(scope="session")
def postgres():
    from tests.support import postgres

    with postgres.running() as running:
        yield running


@pytest.fixture(scope="session", autouse=True)
def _chosen_database(request):
    from tests.support.server import Server

    if request.config.getoption("--postgres"):
        Server.postgres = request.getfixturevalue("postgres")
