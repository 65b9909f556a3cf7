"""Opens the database for `moorage import magnum`, whether or not a server runs."""

from collections.abc import Iterator
from contextlib import closing, contextmanager

from moorage.config.settings import Settings
from moorage.model.errors import MoorageError
from moorage.server import storage, wiring
from moorage.services.context import Context
from moorage.store import migrations


@contextmanager
def opened(settings: Settings) -> Iterator[Context]:
    if not (settings.keystone_url and settings.openstack_cloud):
        raise MoorageError(
            "Magnum's clusters belong to Keystone's projects, so first set keystone_url and openstack_cloud"
        )
    with closing(storage.database_of(settings)) as database:
        if database.revision() != migrations.NEWEST:
            raise MoorageError(f"{database} is not set up for this release yet; first run: moorage db upgrade")
        yield wiring.context_maker(settings, database)(storage.prepare(settings, database))
