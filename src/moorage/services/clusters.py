import uuid
from collections.abc import Mapping
from datetime import UTC, datetime
from typing import NamedTuple

from moorage.auth import policy
from moorage.model.cluster import Cluster, ClusterRequest, NodeGroup
from moorage.model.errors import ForbiddenError, NotFoundError
from moorage.model.identity import Caller
from moorage.model.lookup import Page, as_uuid
from moorage.model.new_cluster import new_cluster
from moorage.model.operation import Action, Operation
from moorage.model.status import Status
from moorage.operations import intake
from moorage.pki import certificates
from moorage.services.context import Context, find_cluster, find_template, made_up_name
from moorage.store.database import Transaction


class ClusterView(NamedTuple):
    cluster: Cluster
    template_labels: Mapping[str, str]


def create_cluster(context: Context, caller: Caller, request: ClusterRequest) -> Operation:
    policy.require(caller, "cluster:create")
    with context.database.read() as tx:
        template = find_template(tx, caller, request.cluster_template_id)
    if template.hidden and not caller.is_admin:
        raise ForbiddenError(f"The cluster template {template.name} is hidden, so only an admin may use it")
    driver = context.driver_for(caller, template.driver)
    cluster = new_cluster(
        request,
        template,
        caller,
        name=request.name or made_up_name("cluster"),
        now=datetime.now(UTC),
        new_id=lambda: str(uuid.uuid4()),
    )
    # A check may be slow, so it runs before the write, which makes others wait.
    driver.check_cluster(cluster, template)
    keys = certificates.new_cluster_keys(cluster.uuid)
    with context.database.write() as tx:
        find_template(tx, caller, template.uuid)
        tx.clusters.add(cluster)
        tx.keys.add(cluster.uuid, keys, context.sealer)
        return intake.submit(tx, context.queue, cluster, Action.CREATE, caller.user_id)


def list_clusters(context: Context, caller: Caller, page: Page) -> list[ClusterView]:
    policy.require(caller, "cluster:get_all")
    with context.database.read() as tx:
        return _views(tx, tx.clusters.page(policy.reach(caller), page))


def get_cluster(context: Context, caller: Caller, reference: str) -> ClusterView:
    policy.require(caller, "cluster:get")
    with context.database.read() as tx:
        return _views(tx, [find_cluster(tx, caller, reference)])[0]


def delete_cluster(context: Context, caller: Caller, reference: str) -> Operation:
    """Works from every state. A second request while one runs joins it."""
    policy.require(caller, "cluster:delete")
    with context.database.write() as tx:
        cluster = find_cluster(tx, caller, reference)
        context.drivers.get(cluster.driver)
        if cluster.status is Status.DELETE_IN_PROGRESS:
            return tx.operations.newest(cluster.uuid, 1)[0]
        return intake.submit(tx, context.queue, cluster, Action.DELETE, caller.user_id)


def list_nodegroups(context: Context, caller: Caller, reference: str, role: str | None, page: Page) -> list[NodeGroup]:
    policy.require(caller, "nodegroup:get_all")
    with context.database.read() as tx:
        return tx.clusters.nodegroup_page(find_cluster(tx, caller, reference).uuid, role, page)


def get_nodegroup(context: Context, caller: Caller, reference: str, name: str) -> tuple[NodeGroup, Cluster]:
    policy.require(caller, "nodegroup:get")
    with context.database.read() as tx:
        cluster = find_cluster(tx, caller, reference)
    wanted_uuid = as_uuid(name)
    for group in cluster.nodegroups:
        if group.uuid == wanted_uuid if wanted_uuid else group.name == name:
            return group, cluster
    raise NotFoundError(f"The cluster {cluster.name} has no node group {name!r}")


def _views(tx: Transaction, clusters: list[Cluster]) -> list[ClusterView]:
    labels = tx.templates.labels({cluster.cluster_template_id for cluster in clusters})
    return [ClusterView(cluster, labels[cluster.cluster_template_id]) for cluster in clusters]
