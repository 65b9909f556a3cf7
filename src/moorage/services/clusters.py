"""Creating, reading and deleting clusters."""

import uuid
from collections.abc import Mapping
from datetime import UTC, datetime

from moorage.model.cluster import ClusterOverview, ClusterRequest
from moorage.model.errors import ConflictError, ForbiddenError
from moorage.model.identity import Caller
from moorage.model.lookup import Page
from moorage.model.new_cluster import new_cluster
from moorage.model.operation import Action, Operation
from moorage.model.status import Status
from moorage.operations import intake
from moorage.pki import certificates
from moorage.services import quotas
from moorage.services.context import Context, made_up_name


def create_cluster(context: Context, caller: Caller, request: ClusterRequest, *, sole_name: bool = False) -> Operation:
    """With `sole_name`, a namesake in the project is a conflict."""
    context.policy.require(caller, "cluster:create")
    abroad = "clustertemplate:get_one_all_projects"
    with context.database.read() as tx:
        template = context.find_template(tx, caller, request.cluster_template_id, abroad)
    if template.hidden and not context.policy.is_admin(caller):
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
        if context.find_template(tx, caller, template.uuid, abroad) != template:
            raise ConflictError(f"The cluster template {template.name} has just been changed; ask again")
        if sole_name and (namesakes := tx.clusters.find(cluster.name, caller.project_id)):
            raise ConflictError(
                f"There is already a cluster {cluster.name}, made from the template {namesakes[0].template_as_sent}"
            )
        quotas.check_room(context, tx, caller.project_id)
        tx.clusters.add(cluster)
        tx.keys.add(cluster.uuid, keys, context.sealer)
        summary = "Accepted a new cluster"
        return intake.submit(
            tx, context.queue, cluster, Action.CREATE, caller.user_id, summary, groups=cluster.nodegroups
        )


def list_clusters(context: Context, caller: Caller, page: Page, *, whole: bool) -> list[ClusterOverview]:
    rule = "cluster:detail" if whole else "cluster:get_all"
    context.policy.require(caller, rule)
    with context.database.read() as tx:
        return tx.clusters.page(context.policy.reach(caller, f"{rule}_all_projects"), page)


def get_cluster(context: Context, caller: Caller, reference: str) -> tuple[ClusterOverview, Mapping[str, str] | None]:
    """With the faults of its groups, if it has failed."""
    with context.database.read() as tx:
        cluster = context.find(tx.clusters.overviews, "cluster", caller, reference, "cluster:get_one_all_projects")
        context.policy.require(caller, "cluster:get", cluster)
        return cluster, tx.clusters.faults(cluster.uuid) if cluster.status.failed else None


def delete_cluster(context: Context, caller: Caller, reference: str) -> Operation:
    """Works from every state. A second request while one runs joins it."""
    with context.database.write() as tx:
        cluster = context.find_cluster(tx, caller, reference, "cluster:delete_all_projects")
        context.policy.require(caller, "cluster:delete", cluster)
        context.drivers.get(cluster.driver)
        if cluster.status is Status.DELETE_IN_PROGRESS:
            return tx.operations.newest(cluster.uuid, 1)[0]
        summary = "Accepted the delete"
        return intake.submit(
            tx, context.queue, cluster, Action.DELETE, caller.user_id, summary, groups=cluster.nodegroups
        )
