"""Admits a change to an existing cluster: finds the cluster, checks the change, and queues its operation."""

from collections.abc import Callable

from moorage.model import changes
from moorage.model.cluster import Cluster
from moorage.model.errors import InvalidError
from moorage.model.identity import Caller
from moorage.model.operation import Operation
from moorage.operations.engine import transitions
from moorage.operations.engine.kind import Request
from moorage.services.context import Context
from moorage.store.database import Transaction


def find(context: Context, caller: Caller, reference: str, rule: str, all_projects_rule: str | None = None) -> Cluster:
    with context.database.read() as tx:
        cluster = context.find_cluster(tx, caller, reference, all_projects_rule)
    context.policy.require(caller, rule, cluster)
    return cluster


def require_kubernetes(context: Context, cluster: Cluster, what: str) -> None:
    with context.database.read() as tx:
        for template in tx.templates.find(cluster.cluster_template_id):
            if template.coe != "kubernetes":
                raise InvalidError(f"{what} need Kubernetes, and the cluster {cluster.name} runs {template.coe}")


def accept(
    context: Context,
    caller: Caller,
    cluster: Cluster,
    decide: Callable[[Cluster], Request],
    also: Callable[[Transaction], None] = lambda tx: None,
) -> tuple[Operation, Cluster]:
    """The operation, and the cluster as it is now stored.

    `decide` runs twice: for the driver's check, which may be slow, and then in the write, so that a change
    that came in between is built on and not lost. `also` runs in that write.
    """
    context.driver_for(caller, cluster.driver)
    changes.check_changeable(cluster)
    target = context.read_target(decide(cluster).desired or cluster)
    if any(group.node_labels or group.node_taints for group in target.cluster.nodegroups):
        require_kubernetes(context, cluster, "Node labels and taints")
    if target.templates:  # There is none if the cluster has just gone.
        context.check_cluster(caller, target)
    with context.database.write(cluster.uuid) as tx:
        cluster = context.find_again(tx, cluster)
        changes.check_changeable(cluster)
        request = decide(cluster)
        also(tx)
        return transitions.submit(context, tx, cluster, caller.user_id, request), context.find_again(tx, cluster)
