"""What every change to an existing cluster goes through. A busy cluster takes it too, and it waits its turn."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

from moorage.model import changes
from moorage.model.cluster import Cluster
from moorage.model.errors import InvalidError
from moorage.model.identity import Caller
from moorage.model.operation import Action, Operation
from moorage.operations import intake
from moorage.services.context import Context
from moorage.store.database import Transaction


@dataclass(frozen=True, kw_only=True)
class Wish:
    wanted: Cluster
    summary: str
    groups: tuple[str, ...] = ()
    parameters: Mapping[str, Any] = field(default_factory=dict)


def find(context: Context, caller: Caller, reference: str, rule: str, abroad: str | None = None) -> Cluster:
    with context.database.read() as tx:
        cluster = context.find_cluster(tx, caller, reference, abroad)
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
    action: Action,
    decide: Callable[[Cluster], Wish],
    also: Callable[[Transaction], None] = lambda tx: None,
) -> tuple[Operation, Cluster]:
    """The operation, and the cluster as it is now stored.

    `decide` runs twice: for the driver's check, which may be slow, and then in the write, so that a change
    that came in between is built on and not lost. `also` runs in that write.
    """
    context.driver_for(caller, cluster.driver)
    changes.check_changeable(cluster)
    with context.database.read() as tx:
        target = context.target(tx, decide(cluster).wanted)
    if any(group.node_labels or group.node_taints for group in target.cluster.nodegroups):
        require_kubernetes(context, cluster, "Node labels and taints")
    if target.templates:  # There is none if the cluster has just gone.
        context.check_cluster(caller, target)
    with context.database.write() as tx:
        cluster = context.find_again(tx, cluster)
        changes.check_changeable(cluster)
        wish = decide(cluster)
        also(tx)
        operation = intake.submit(
            *(tx, context.queue, cluster, action, caller.user_id, wish.summary),
            wanted=wish.wanted,
            groups=map(wish.wanted.group, wish.groups),
            parameters=wish.parameters,
        )
        return operation, context.find_again(tx, cluster)
