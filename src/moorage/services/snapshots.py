"""Taking, listing, downloading, deleting and restoring snapshots. Another project's admin may only list them."""

from collections.abc import Iterator
from itertools import chain

from moorage.drivers.contract import Capability
from moorage.model import changes
from moorage.model.cluster import Cluster
from moorage.model.errors import ConflictError, InvalidError, NotFoundError
from moorage.model.identity import Caller
from moorage.model.operation import Operation
from moorage.model.snapshot import MOST_ON_REQUEST, Cause, Snapshot, check_version
from moorage.nodes.kubernetes.control_plane import encryption_configuration
from moorage.operations import snapshots
from moorage.operations.engine import transitions
from moorage.operations.engine.kind import Request, kind_of
from moorage.operations.kinds import snapshot as taking
from moorage.operations.kinds import start
from moorage.operations.kinds.restore import Restore
from moorage.services import admission, audit
from moorage.services.context import Context
from moorage.store.database import Transaction

_SHORTEST_ID = 8


def list_snapshots(context: Context, caller: Caller, reference: str) -> list[Snapshot]:
    """The newest first."""
    cluster = admission.find(context, caller, reference, "snapshot:get_all", "cluster:get_one_all_projects")
    snapshots.take_over(context, context.read_target(cluster))
    with context.database.read() as tx:
        return tx.snapshots.of(cluster.uuid)


def create_snapshot(context: Context, caller: Caller, reference: str) -> tuple[Operation, str]:
    """With the id that the snapshot will have."""
    cluster = admission.find(context, caller, reference, "snapshot:create")
    require_snapshots(context, caller, cluster)
    with context.database.write(cluster.uuid) as tx:
        changes.check_changeable(cluster := context.find_again(tx, cluster))
        if sum(item.cause is Cause.REQUEST for item in tx.snapshots.of(cluster.uuid)) >= MOST_ON_REQUEST:
            raise ConflictError(f"The cluster has {MOST_ON_REQUEST} snapshots that were asked for; delete some first")
        request = Request(taking.Snapshot(), "Accepted a snapshot")
        operation = transitions.submit(context, tx, cluster, caller.user_id, request)
    return operation, snapshots.id_for(operation.uuid, Cause.REQUEST)


def download(context: Context, caller: Caller, reference: str, snapshot_id: str) -> tuple[Snapshot, Iterator[bytes]]:
    cluster = admission.find(context, caller, reference, "snapshot:download")
    context.driver_for(caller, cluster.driver)
    with context.database.read() as tx:
        snapshot = _find(tx, cluster, snapshot_id)
    contents = snapshots.contents(context, snapshot)
    first = next(contents)  # So that a file which cannot be read is an error, and not a reply that breaks off.
    audit.record(context, detail=f"Gave out the snapshot {snapshot.uuid}")
    return snapshot, chain([first], contents)


def secrets_configuration(context: Context, caller: Caller, reference: str) -> str | None:
    """What another API server needs to read the Secrets in a snapshot. None if they are not encrypted."""
    cluster = admission.find(context, caller, reference, "snapshot:download")
    require_snapshots(context, caller, cluster)
    key = context.read_target(cluster).keyring().secrets_key
    audit.record(context, detail="Gave out the key of its Secrets")
    return key and encryption_configuration(key)


def delete_snapshot(context: Context, caller: Caller, reference: str, snapshot_id: str) -> None:
    cluster = admission.find(context, caller, reference, "snapshot:delete")
    context.driver_for(caller, cluster.driver)
    with context.database.read() as tx:
        snapshot = _find(tx, cluster := context.find_again(tx, cluster), snapshot_id)
        if snapshot.uuid in taking.in_use(tx, cluster.uuid):
            raise ConflictError("That snapshot is being restored")
        may_be_needed = cluster.stopped_at or not cluster.status.settled
        if may_be_needed and snapshot == start.taken_at_stop(tx.snapshots.of(cluster.uuid)):
            raise ConflictError(f"The cluster {cluster.name} starts from that snapshot; start it first")
    context.snapshot_files.remove(snapshot.location)
    with context.database.write(cluster.uuid) as tx:
        tx.snapshots.delete(snapshot.uuid)


def restore(context: Context, caller: Caller, reference: str, snapshot_id: str) -> Operation:
    cluster = admission.find(context, caller, reference, "snapshot:restore")
    require_snapshots(context, caller, cluster)
    if Capability.RESTORE not in (capabilities := context.drivers.get(cluster.driver).capabilities):
        why = ", whose controllers start no master from a snapshot" * (Capability.CONTROLLERS in capabilities)
        raise InvalidError(
            f"A restore is not possible on the driver {cluster.driver}{why}; "
            "download the snapshot, and restore it on the masters by hand"
        )
    with context.database.write(cluster.uuid) as tx:
        changes.check_changeable(cluster := context.find_again(tx, cluster))
        check_version(snapshot := _find(tx, cluster, snapshot_id), cluster.coe_version)
        for operation in tx.operations.unfinished(cluster.uuid):
            if isinstance(kind := kind_of(operation), Restore) and kind.snapshot == snapshot.uuid:
                return operation
            if kind.is_rollout and operation.user_id and not operation.cancel_requested:
                raise ConflictError(f"The {operation.action} {operation.uuid} is under way; wait for it, or cancel it")
        groups = [group.uuid for group in cluster.nodegroups if not group.status.deleting]
        summary = f"Accepted a restore of the snapshot {snapshot.uuid}, of {snapshot.created_at:%Y-%m-%d %H:%M:%S} UTC"
        request = Request(Restore(snapshot=snapshot.uuid), summary, groups)
        return transitions.submit(context, tx, cluster, caller.user_id, request)


def require_snapshots(context: Context, caller: Caller, cluster: Cluster) -> None:
    driver = context.driver_for(caller, cluster.driver)
    admission.require_kubernetes(context, cluster, "Snapshots")
    if Capability.SAVE_ETCD not in driver.capabilities:
        raise InvalidError(f"The driver {cluster.driver} cannot take snapshots")


def _find(tx: Transaction, cluster: Cluster, reference: str) -> Snapshot:
    """By its id, or the beginning of that."""
    found = [item for item in tx.snapshots.of(cluster.uuid) if item.uuid.startswith(reference.strip().lower())]
    if len(found) != 1 or len(reference.strip()) < _SHORTEST_ID:
        raise NotFoundError(
            f"The cluster {cluster.name} has no snapshot {reference!r}; see: moorage snapshot list {cluster.name}"
        )
    return found[0]
