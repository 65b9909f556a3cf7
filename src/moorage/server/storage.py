"""Opens the database with its encryption key; and backs both up, restores them, or moves to another database."""

import shutil
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from datetime import UTC, datetime
from pathlib import Path

from moorage.config.settings import Settings
from moorage.model.errors import MoorageError
from moorage.pki.sealing import Sealer
from moorage.server.home import Home
from moorage.store import migrations, transfer
from moorage.store.database import Database
from moorage.util.files import locked, write_private


def database_of(settings: Settings) -> Database:
    return Database(settings.database_url or Home(settings.home).database)


def prepare(settings: Settings, database: Database, *, upgrade_shared: bool = False) -> Sealer:
    """The release and the key are checked before anything is written."""
    revision, path = database.revision(), key_path_of(settings)
    _open_key(path, database)
    if database.is_shared and revision not in (None, migrations.NEWEST) and not upgrade_shared:
        raise MoorageError(
            f"{database} is from an older release; run `moorage db upgrade`, which others can run beside"
        )
    database.migrate()
    with database.write() as tx:
        if tx.keys.sample() is None:
            if not path.exists():
                write_private(path, Sealer.new_key() + "\n")
            tx.keys.add_sample(_sealer(path))
    return _open_key(path, database) or _sealer(path)


def check_key(settings: Settings) -> None:
    with closing(database_of(settings)) as database:
        _open_key(key_path_of(settings), database)


def upgrade(settings: Settings) -> str:
    with closing(database_of(settings)) as database, ExitStack() as stack:
        before = database.revision()
        if not database.is_shared and before != migrations.NEWEST:
            stack.enter_context(_alone(settings))
        prepare(settings, database, upgrade_shared=True)
        if before == migrations.NEWEST:
            return f"{database} is up to date, at revision {before}"
        return f"{database} is now at revision {migrations.NEWEST}"


def back_up(settings: Settings, path: Path) -> None:
    """While servers run. The file appears whole, or not at all."""
    if path.exists():
        raise MoorageError(f"{path} exists; give a new name")
    with closing(database_of(settings)) as database, _scratch(path.resolve().parent) as draft:
        _open_key(key_path_of(settings), database)
        with closing(Database(draft)) as backup:
            transfer.copy(database, backup)
            transfer.seal_backup(backup, key_path_of(settings).read_text())
        draft.rename(path)


def restore(settings: Settings, path: Path) -> str:
    with _alone(settings), _scratch(settings.home) as draft, closing(database_of(settings)) as database:
        shutil.copyfile(path, draft)  # So that opening it cannot change it.
        with closing(Database(draft)) as backup:
            try:
                backup.revision()
            except MoorageError as error:
                raise MoorageError(str(error).replace(str(draft), str(path))) from None
            key, key_path = transfer.key_in(backup), key_path_of(settings)
            if key_path.exists() and key_path.read_text().strip() != key.strip():
                raise MoorageError(f"{key_path} is not the backup's key; move it away, or restore into an empty home")
            if not key_path.exists() and database.revision() is None:
                write_private(key_path, key)
            transfer.copy(backup, database)
        if not key_path.exists():
            write_private(key_path, key)
        database.migrate()
        return str(database)


def move(settings: Settings, url: str) -> str:
    """The old database stays as it is."""
    with _alone(settings), closing(database_of(settings)) as database, closing(Database(url)) as target:
        _open_key(key_path_of(settings), database)
        transfer.copy(database, target)
        target.migrate()
        return str(target)


def rotate_key(settings: Settings) -> Path:
    """Both keys are in the file while the rows change, so that a crash at any point leaves one that opens them."""
    path = key_path_of(settings)
    with _alone(settings), closing(database_of(settings)) as database:
        if _open_key(path, database) is None:
            raise MoorageError(f"{database} holds nothing encrypted yet")
        prepare(settings, database)
        new = Sealer.new_key() + "\n"
        with database.write() as tx:
            now = datetime.now(UTC)
            if database.is_shared and (running := [beat.host for beat in tx.heartbeats.all() if beat.is_up(now)]):
                raise MoorageError(
                    f"These replicas would go on with the old key; stop them first: {', '.join(running)}"
                )
            database.allow_long_transaction(tx)
            write_private(path, new + path.read_text())
            tx.keys.reseal(_sealer(path))
        write_private(path, new)
    return path


def key_path_of(settings: Settings) -> Path:
    return settings.encryption_key_file or Home(settings.home).encryption_key


def _open_key(path: Path, database: Database) -> Sealer | None:
    if database.revision() is None:
        return None
    with database.read() as tx:
        sample = tx.keys.sample()
    if sample is None:
        return None
    if not path.exists():
        raise MoorageError(
            f"{path} is missing, and the database holds keys encrypted with it; put it back. "
            "If it is lost, run `moorage down --all`, and start afresh with an empty database"
        )
    try:
        sealer = _sealer(path)
        sealer.unseal(sample)
    except MoorageError:
        raise MoorageError(f"{path} is not the key that the database was encrypted with; put that one back") from None
    return sealer


def _sealer(path: Path) -> Sealer:
    try:
        return Sealer(path.read_text())
    except ValueError:
        raise MoorageError(f"{path} is not an encryption key: one is 32 bytes, in URL-safe base64") from None


@contextmanager
def _alone(settings: Settings) -> Iterator[None]:
    home = Home(settings.home)
    home.path.mkdir(mode=0o700, parents=True, exist_ok=True)
    with ExitStack() as stack:
        try:
            stack.enter_context(locked(home.server_lock, wait=False))
        except BlockingIOError:
            raise MoorageError(f"A server is using {home.path}; stop it first") from None
        yield


@contextmanager
def _scratch(folder: Path) -> Iterator[Path]:
    with tempfile.TemporaryDirectory(prefix=".moorage-", dir=folder) as scratch:
        yield Path(scratch, "draft.db")
