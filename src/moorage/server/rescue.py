"""What can be done for a home whose server cannot work: naming the cause, and removing its local clusters."""

from collections.abc import Iterator
from contextlib import closing, suppress
from dataclasses import replace

from moorage.config.settings import Settings
from moorage.drivers.local import lifecycle
from moorage.drivers.local.layout import ClusterFolder
from moorage.model.errors import MoorageError
from moorage.server import storage
from moorage.server.home import Home
from moorage.store.database import Transaction


def check_storage(settings: Settings) -> str:
    """Raises MoorageError for a full disk, or a key that is lost."""
    Home(settings.home).check_disk()
    if settings.database_url or Home(settings.home).database.exists():
        storage.check_key(settings)
    return "the disk has room, and no key is missing"


def local_clusters(settings: Settings) -> list[ClusterFolder]:
    return [ClusterFolder(path) for path in sorted(Home(settings.home).driver_folder("local").glob("*"))]


def remove_local_clusters(settings: Settings) -> Iterator[str]:
    """With no server running. Yields each one's name. Its folder goes first, which makes room on the disk."""
    for folder in local_clusters(settings):
        record = folder.read()
        lifecycle.destroy_cluster(folder)
        # A database that is itself the trouble keeps its record.
        with suppress(MoorageError), closing(storage.database_of(settings)) as database:
            if database.revision():
                with database.write() as tx:
                    _forget(tx, folder.path.name)
        yield record.node_prefix if record else folder.path.name


def _forget(tx: Transaction, uuid: str) -> None:
    if (federation := tx.federations.of_cluster(uuid)) and federation.hostcluster_id == uuid:
        tx.federations.delete(federation.uuid)
    elif federation:
        tx.federations.save(
            replace(federation, member_ids=tuple(item for item in federation.member_ids if item != uuid))
        )
    tx.clusters.delete(uuid)
