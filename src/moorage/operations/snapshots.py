"""Verifies, encrypts, keeps and reads back snapshots of etcd. A plain one lies on disk only while it is worked on."""

import hashlib
import logging
import threading
import uuid
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path

from moorage.drivers.contract import Target
from moorage.model import snapshot as model
from moorage.model.cluster import Cluster
from moorage.model.errors import MoorageError
from moorage.model.snapshot import Cause, Snapshot
from moorage.nodes.kubernetes import etcd_file
from moorage.operations.dependencies import Dependencies
from moorage.pki import streams
from moorage.store.database import Transaction
from moorage.util import origin
from moorage.util.files import pieces

log = logging.getLogger(__name__)
_taking_over = threading.Lock()


def id_for(owner_id: str, name: str) -> str:
    """The same each time, so that what a crash cut short is overwritten, and not left behind."""
    return str(uuid.uuid5(uuid.UUID(owner_id), name))


@contextmanager
def scratch(deps: Dependencies) -> Iterator[Path]:
    """A private file's name. A server that is killed leaves it to `sweep_uploads`."""
    deps.uploads.mkdir(mode=0o700, parents=True, exist_ok=True)
    path = deps.uploads / f"snapshot-{uuid.uuid4()}"
    try:
        yield path
    finally:
        path.unlink(missing_ok=True)


def put_away(deps: Dependencies, cluster: Cluster, plain: Path, snapshot_id: str, cause: Cause) -> Snapshot:
    """Returns the record to store, once the file has been read back whole."""
    key = streams.new_key()
    snapshot = Snapshot(
        uuid=snapshot_id,
        cluster_id=cluster.uuid,
        project_id=cluster.project_id,
        created_at=datetime.now(UTC),
        cause=cause,
        coe_version=cluster.coe_version,
        size=plain.stat().st_size,
        sha256=etcd_file.check(plain),
        location=deps.snapshot_files.location_of(cluster.uuid, snapshot_id),
        sealed_key=deps.sealer.seal(key),
    )
    with scratch(deps) as draft:
        draft.touch(mode=0o600)
        with plain.open("rb") as source, draft.open("wb") as file:
            file.writelines(streams.encrypted(pieces(source), key, _name(snapshot)))
        try:
            deps.snapshot_files.put(snapshot.location, draft)
            for _ in contents(deps, snapshot):
                pass
        except MoorageError:
            with suppress(MoorageError):
                deps.snapshot_files.remove(snapshot.location)
            raise
    return snapshot


def contents(deps: Dependencies, snapshot: Snapshot) -> Iterator[bytes]:
    """The decrypted file, in the format of `etcdctl snapshot save`."""
    digest, stored = hashlib.sha256(), deps.snapshot_files.read(snapshot.location)
    for piece in streams.decrypted(stored, deps.sealer.unseal(snapshot.sealed_key), _name(snapshot)):
        digest.update(piece)
        yield piece
    if digest.hexdigest() != snapshot.sha256:
        raise MoorageError(f"The stored file of {_name(snapshot)} does not have its recorded digest")


def expired(tx: Transaction, cluster_id: str, in_use: Collection[str]) -> list[Snapshot]:
    old = model.expired(tx.snapshots.of(cluster_id), tx.schedules.get(cluster_id).keep_snapshots)
    return [item for item in old if item.uuid not in in_use]


def take_over(deps: Dependencies, target: Target) -> None:
    """Moves into the store the snapshots that the first release left unencrypted in the driver's folder."""
    cluster, without_request = target.cluster, origin.current.set(None)  # A listing is not audited for this.
    try:
        with _taking_over:
            for path in deps.drivers.get(cluster.driver).saved_snapshots(target):
                try:
                    _take_over(deps, cluster, path)
                except MoorageError as error:
                    log.warning("Cannot take over the snapshot %s: %s", path, error)
    finally:
        origin.current.reset(without_request)


def _take_over(deps: Dependencies, cluster: Cluster, path: Path) -> None:
    with deps.database.read() as tx:
        known = tx.snapshots.get(snapshot_id := id_for(cluster.uuid, path.name))
    if not known:
        taken_at = datetime.fromtimestamp(path.stat().st_mtime, UTC)
        snapshot = put_away(deps, cluster, path, snapshot_id, Cause.UPGRADE)
        with deps.database.write(cluster.uuid) as tx:
            tx.snapshots.add(replace(snapshot, created_at=taken_at, coe_version=None))
    path.unlink()


def _name(snapshot: Snapshot) -> str:
    """It is bound into the encryption, so it never changes."""
    return f"the snapshot {snapshot.uuid}"
