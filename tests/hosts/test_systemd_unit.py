"""deploy/moorage.service on a real systemd, installed as docs/guides/production.md says. The tests run in order."""

import shutil
import subprocess
import sys

import httpx2
import pytest

from tests.hosts.rack import Rack
from tests.support.server import REPOSITORY, eventually

_EXTRAS = "[openstack,postgres,s3]"
_AS_THE_SERVICE = (
    "runuser -u moorage -- env MOORAGE_CONFIG=/etc/moorage/moorage.toml MOORAGE_HOME=/var/lib/moorage "
    "MOORAGE_CACHE=/var/cache/moorage /opt/moorage/bin/moorage"
)


@pytest.fixture(scope="module")
def machine(tmp_path_factory):
    if sys.version_info[:2] != (3, 11):
        pytest.skip("the wheels are for Debian 12's Python, which is 3.11")
    rack = Rack(tmp_path_factory.mktemp("rack"), minors=(), packages=["python3-venv"])
    # The rack's network leads nowhere, so the wheels are fetched first.
    wheels = tmp_path_factory.mktemp("wheels")
    build = [sys.executable, "-m", "pip", "wheel", "--quiet", "--constraint", "requirements.txt", "--wheel-dir", wheels]
    subprocess.run([*build, f".{_EXTRAS}"], cwd=REPOSITORY, check=True)
    with rack, rack.machines(1) as (machine,):
        shutil.move(wheels, machine.root / "opt/wheels")
        shutil.copy(REPOSITORY / "deploy/moorage.service", machine.root / "etc/systemd/system")
        machine.run(
            f"""set -e
            python3 -m venv /opt/moorage
            /opt/moorage/bin/pip install --no-index --find-links /opt/wheels 'moorage{_EXTRAS}'
            useradd --system --home-dir /var/lib/moorage moorage
            install -D -m 640 -g moorage /dev/null /etc/moorage/moorage.toml
            printf 'host = "0.0.0.0"\\nenabled_drivers = ["hosts"]\\n' > /etc/moorage/moorage.toml
            systemctl enable --now moorage"""
        )
        yield machine


def wait_until_ready(machine):
    def ready():
        try:
            return httpx2.get(f"http://{machine.address}:9511/readyz", trust_env=False).is_success
        except httpx2.TransportError:
            return False

    eventually(ready, "the service to be ready")


def shown(machine, name):
    return machine.run(f"systemctl show moorage --value --property {name}").strip()


def test_it_serves_as_its_own_user_and_cannot_write_to_the_system(machine):
    wait_until_ready(machine)
    pid = shown(machine, "MainPID")
    assert machine.run(f"stat -c %U /proc/{pid}; stat -c '%U %a' /var/lib/moorage") == "moorage\nmoorage 700\n"
    assert "NoNewPrivs:\t1" in machine.run(f"cat /proc/{pid}/status")
    assert machine.run(f"findmnt --task {pid} --noheadings --output VFS-OPTIONS /").startswith("ro,")
    machine.run(f"{_AS_THE_SERVICE} user add ada --project research --role member")
    assert shown(machine, "NRestarts") == "0"


def test_it_is_started_again_after_a_kill(machine):
    machine.run("systemctl kill --signal KILL moorage")
    eventually(lambda: shown(machine, "NRestarts") == "1", "systemd to start it again")
    wait_until_ready(machine)


def test_it_stops_cleanly_and_comes_back_with_its_data_after_a_reboot(machine):
    machine.run("systemctl stop moorage")
    assert shown(machine, "Result") == "success"
    machine.power_off()
    machine.power_on()
    machine.wait_for_ssh()
    wait_until_ready(machine)
    assert "ada" in machine.run(f"{_AS_THE_SERVICE} user list")
