import pytest

from tests.compat.release import Release


@pytest.fixture(scope="session")
def release():
    return Release()
