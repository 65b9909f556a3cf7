import pytest

from moorage.config.settings import Settings
from moorage.pki.sealing import Sealer
from moorage.server import wiring
from moorage.store.database import Database
from tests.simulation.simulation import Simulation
from tests.support.server import Server


@pytest.fixture(scope="session")
def context(tmp_path_factory):
    """Each simulation has a project of its own in it."""
    home = tmp_path_factory.mktemp("simulation")
    database = Database(Server.postgres.new_database() if Server.postgres else home / "moorage.db")
    database.migrate()
    settings = Settings(home=home, enabled_drivers=["local"], lease_seconds=3600)
    context = wiring.context_maker(settings, database)(Sealer(Sealer.new_key()))
    context.replica.register()
    yield context
    database.close()


@pytest.fixture
def simulation(context, monkeypatch):
    simulation = Simulation(context, monkeypatch)
    yield simulation
    print(*simulation.transcript, sep="\n")  # pytest shows it for a failure.


@pytest.fixture
def running(simulation):
    """With a cluster of one master and two workers."""
    simulation.create(workers=2)
    assert simulation.run().status == "CREATE_COMPLETE"
    return simulation
