import uuid
from typing import IO

from moorage.drivers.contract import Capability
from moorage.images import archive as image_archive
from moorage.model import changes
from moorage.model.cluster import Cluster
from moorage.model.errors import InvalidError
from moorage.model.identity import Caller
from moorage.model.operation import Operation
from moorage.model.status import Status
from moorage.operations.engine import transitions
from moorage.operations.engine.kind import Request
from moorage.operations.kinds.load_image import LoadImage
from moorage.services.context import Context
from moorage.store.database import Transaction


def load_image(context: Context, caller: Caller, reference: str, archive: IO[bytes], name: str | None) -> Operation:
    """`archive` is read only once the caller has been allowed. `name` is for an image that has none."""
    with context.database.read() as tx:
        cluster = _loadable_cluster(context, tx, caller, reference)
    context.uploads.mkdir(mode=0o700, exist_ok=True)
    upload = context.uploads / f"{uuid.uuid4()}.tar"
    try:
        images = image_archive.store(archive, upload, name)
        with context.database.write(cluster.uuid) as tx:
            cluster = _loadable_cluster(context, tx, caller, cluster.uuid)
            kind = LoadImage(upload=upload.name, images=", ".join(images))
            return transitions.submit(context, tx, cluster, caller.user_id, Request(kind, "Accepted an image archive"))
    except BaseException:
        upload.unlink(missing_ok=True)
        raise


def _loadable_cluster(context: Context, tx: Transaction, caller: Caller, reference: str) -> Cluster:
    cluster = context.find_cluster(tx, caller, reference)
    context.policy.require(caller, "cluster:load_image", cluster)
    if Capability.LOAD_IMAGE not in context.driver_for(caller, cluster.driver).capabilities:
        raise InvalidError(f"The driver {cluster.driver} cannot load images; push them to a registry instead")
    if not context.replica.can_reach(cluster.host):
        raise InvalidError(f"The cluster {cluster.name} runs on {cluster.host}; send its images to the server there")
    if cluster.status in (Status.CREATE_FAILED, Status.DELETE_IN_PROGRESS, Status.DELETE_FAILED):
        raise InvalidError(f"The cluster {cluster.name} is {cluster.status}, so it cannot take images")
    changes.check_not_stopped(cluster)
    return cluster
