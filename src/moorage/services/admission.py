"""Admits a change to an existing cluster: finds the cluster, checks the change, and queues its operation."""

from collections.abc import Callable

from moorage.drivers.contract import Capability, Template
from moorage.model import changes, shaping
from moorage.model.cluster import Cluster
from moorage.model.errors import InvalidError
from moorage.model.identity import Caller
from moorage.model.operation import Operation
from moorage.operations.engine import transitions
from moorage.operations.engine.kind import Request
from moorage.services import label_warnings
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


def reshaped(context: Context, template: Template, before: Cluster, after: Cluster) -> list[str] | None:
    """The groups whose nodes a change of labels replaces. Controllers see to that by themselves."""
    driver, changed = context.drivers.get(before.driver), shaping.changed(before, after)
    if not changed or Capability.CONTROLLERS in driver.capabilities:
        return None
    known = set(driver.effective_labels(template, after.labels) or ())
    return [uuid for uuid, keys in changed.items() if keys & known] or None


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
    check(context, caller, cluster, decide)
    with context.database.write(cluster.uuid) as tx:
        cluster = context.find_again(tx, cluster)
        changes.check_changeable(cluster)
        request = decide(cluster)
        also(tx)
        return transitions.submit(context, tx, cluster, caller.user_id, request), context.find_again(tx, cluster)


def check(context: Context, caller: Caller, cluster: Cluster, decide: Callable[[Cluster], Request]) -> None:
    """Raises what `accept` would, and changes nothing."""
    driver = context.driver_for(caller, cluster.driver)
    changes.check_changeable(cluster)
    target = context.read_target(decide(cluster).desired or cluster)
    if any(group.node_labels or group.node_taints for group in target.cluster.nodegroups):
        require_kubernetes(context, cluster, "Node labels and taints")
    if target.templates:  # There is none if the cluster has just gone.
        before = {group.uuid: group.labels for group in cluster.nodegroups}
        label_warnings.check(driver, target.template, target.cluster.labels, cluster.labels)
        for group in target.cluster.nodegroups:
            label_warnings.check(driver, target.template, group.labels, before.get(group.uuid, cluster.labels))
        context.check_cluster(caller, target)
