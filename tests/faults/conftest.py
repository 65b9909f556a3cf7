from contextlib import ExitStack

import pytest

from moorage.pki.sealing import Sealer
from tests.support.server import Server

ADMIN_PASSWORD = "the-password-of-the-first-admin"


@pytest.fixture
def site(postgres, tmp_path):
    """Makes replicas that share a database, a key and the stand-in driver's cloud. `site.url` is the database's."""
    (tmp_path / "key").write_text(Sealer.new_key())
    (tmp_path / "cloud").mkdir()
    with ExitStack() as stack:

        def replica(name, **settings):
            (tmp_path / name / "home/drivers").mkdir(parents=True)
            (tmp_path / name / "home/drivers/fake").symlink_to(tmp_path / "cloud")
            shared = {"database_url": replica.url, "encryption_key_file": tmp_path / "key", "enabled_drivers": "fake"}
            shared |= {"admin_password": ADMIN_PASSWORD, "lease_seconds": 6, "log_level": "debug", "log_format": "json"}
            server = Server(tmp_path / name, **shared | settings)
            stack.callback(lambda: server.process and server.process.poll() is None and server.kill())
            return server

        replica.url, replica.cloud = postgres.new_database(), tmp_path / "cloud"
        yield replica
