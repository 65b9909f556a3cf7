"""Runs inside.py in a guest that has cgroup v2 alone. It takes about 40 minutes on two cores."""

import shutil

import pytest

from tests.cgroup2 import guest
from tests.support import host

pytestmark = pytest.mark.timeout(3600)


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    host.require_root()
    if missing := [package for program, package in guest.NEEDS.items() if not shutil.which(program)]:
        pytest.fail(f"first run: apt-get install {' '.join(missing)}")
    folder = tmp_path_factory.mktemp("guest")
    try:
        yield guest.build(folder)
    finally:
        shutil.rmtree(folder)


@pytest.mark.parametrize("scenario", ["rootless", "root", "no_systemd_session"])
def test_on_cgroup_v2(built, scenario, tmp_path):
    console = guest.boot(*built, scenario, tmp_path / "console.log")
    print(console)
    assert "scenario ended with 0" in console
