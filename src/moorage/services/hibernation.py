"""Stopping a cluster, and starting it again."""

from collections.abc import Callable

from moorage.drivers.contract import Capability
from moorage.model import changes
from moorage.model.cluster import Cluster
from moorage.model.errors import InvalidError
from moorage.model.identity import Caller
from moorage.model.operation import Operation
from moorage.operations.engine import transitions
from moorage.operations.engine.kind import Request
from moorage.operations.kinds import start, stop
from moorage.services import admission
from moorage.services.context import Context


def stop_cluster(context: Context, caller: Caller, reference: str) -> Operation:
    cluster = admission.find(context, caller, reference, "cluster:stop")
    require_stoppable(context, caller, cluster)
    return _submit(context, caller, cluster, lambda now: stop.request(now, "Accepted a stop"))


def start_cluster(context: Context, caller: Caller, reference: str) -> Operation:
    """For one that is not stopped, it ends once the cluster is usable."""
    cluster = admission.find(context, caller, reference, "cluster:start")
    context.driver_for(caller, cluster.driver)
    return _submit(context, caller, cluster, lambda now: start.request(now, "Accepted a start"))


def require_stoppable(context: Context, caller: Caller, cluster: Cluster) -> None:
    if Capability.STOP not in (driver := context.driver_for(caller, cluster.driver)).capabilities:
        raise InvalidError(f"The driver {cluster.driver} cannot stop a cluster")
    driver.check_stop(context.read_target(cluster))


def _submit(context: Context, caller: Caller, cluster: Cluster, decide: Callable[[Cluster], Request]) -> Operation:
    """A second request joins the first."""
    with context.database.write(cluster.uuid) as tx:
        changes.check_alive(cluster := context.find_again(tx, cluster))
        request = decide(cluster)
        for last in tx.operations.unfinished(cluster.uuid)[-1:]:
            if last.action == request.kind.action and not last.cancel_requested:
                return last
        return transitions.submit(context, tx, cluster, caller.user_id, request)
